// Weights that wait on disk, and not in memory, for a later program that may pack them another way.
#pragma once

#include "ir/constant.h"

namespace pumice::runtime {

// Copies the bytes that a constant borrows: to a temporary file, or to memory if they are few or no file can be made.
void spill(const ir::Constant& constant);

// Gives back the memory that reading a constant from its file has taken. Does nothing to other constants.
void evict(const ir::Constant& constant);

}  // namespace pumice::runtime
