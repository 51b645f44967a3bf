// Spills a model's weights to files. A later program may need to pack them another way, so a copy must be kept, but it
// need not take memory.
#pragma once

#include "ir/constant.h"

namespace pumice::runtime {

// Copies the bytes that a constant borrows: to a temporary file, or to memory if they are few or no file can be made.
void spill(const ir::Constant& constant);

// Gives back the memory that reading a constant from its file has taken. Does nothing to other constants.
void evict(const ir::Constant& constant);

}  // namespace pumice::runtime
