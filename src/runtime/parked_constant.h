// Weights that wait on disk, and not in memory, for a later program that may pack them another way.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "ops/model.h"

namespace pumice::runtime {

// Copies `bytes`: to a temporary file, or to memory if they are few or no file can be made.
ops::ConstantPtr park(ir::DataType type, std::vector<int64_t> shape, std::span<const std::byte> bytes);

// Such a constant borrows from its own file, so it needs no `keep`.
bool is_on_disk(const ops::ConstantPtr& constant);

// Gives back the memory that reading a constant from its file has taken. Does nothing to other constants.
void evict(const ops::ConstantPtr& constant);

}  // namespace pumice::runtime
