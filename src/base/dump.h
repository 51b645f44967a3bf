// Debugging output. With PUMICE_DUMP=dir, each step of the compiler leaves a file in that directory.
#pragma once

#include <string_view>

namespace pumice {

// Ask this before building a text that only `dump` would read.
bool dumping();

// Writes dir/NNNN-name, numbered in the order of the calls. Does nothing unless `dumping()`.
void dump(std::string_view name, std::string_view text);

}  // namespace pumice
