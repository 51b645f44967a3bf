// How a matrix product is cut into workgroups, and the cost model that chooses the cut.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/device_profile.h"

namespace pumice::kernels {

// What multiplies: a subgroup on the matrix units, or a single thread on 4 x 4 blocks of floats.
struct Core {
  Core(const DeviceProfile& profile, bool half_operands);

  bool matrix_units;
  MatrixShape fragment;
  int worker_threads;
  int chunk_elements;  // In 16 bytes of an operand.
};

struct Problem {
  int64_t batch = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  bool packed_rhs = false;
};

struct Tile {
  MatrixShape fragments;    // That one worker takes from each slab of the operands.
  MatrixShape workers;      // Their grid in a workgroup. Workers along the depth add up their sums at the end.
  int splits = 1;           // Workgroups that share the depth. The last to finish adds up their sums.
  bool direct_rhs = false;  // Fragments of a packed weight skip shared memory.

  MatrixShape elements(const Core& core) const;
  int threads(const Core& core) const;
  int shared_bytes(const Core& core) const;
  int64_t tiles(const Core& core, const Problem& problem) const;
  std::string name() const;
};

// Whether the sizes may differ from run to run. Then the choice is among a few, since each is another shader.
enum class Sizes : bool { kFixed, kFree };

// The tiles that fit the device and make sense for the problem. Never empty.
std::vector<Tile> candidate_tiles(const DeviceProfile& profile, const Core& core, const Problem& problem, Sizes sizes);
Tile choose_tile(const DeviceProfile& profile, const Core& core, const Problem& problem, Sizes sizes);

}  // namespace pumice::kernels
