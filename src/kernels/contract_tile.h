// How a matrix product is cut into workgroups.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/device_profile.h"
#include "ir/graph.h"

namespace pumice::kernels {

// What multiplies.
struct Core {
  enum class Kind : uint8_t {
    kPlain,   // A worker is a thread, with 4 x 4 blocks of floats.
    kMatrix,  // A worker is a subgroup on the matrix units, fed through shared memory.
    kQuads,   // The same, where the layout of a fragment is known and packed weights go straight to registers.
  };
  Core(const DeviceProfile& profile, const ir::Contract& contract);

  Kind kind = Kind::kPlain;
  MatrixShape fragment{4, 4, 4};
  int worker_threads = 1;
  int chunk_elements = 4;  // In 16 bytes of an operand.
  int weight_bits = 16;    // For kQuads.
  bool sums_rows = false;
  bool in_thirds = false;
};

struct Problem {
  int64_t batch = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
};

struct Tile {
  MatrixShape fragments;    // That one worker takes from each slab of the operands.
  MatrixShape workers;      // Their grid in a workgroup. Workers along the depth add up their sums at the end.
  bool shares_lhs = false;  // For kQuads: lhs passes through shared memory, instead of each worker fetching its own.
  int splits = 1;           // Workgroups that share the depth. The last to finish adds up their sums.

  MatrixShape elements(const Core& core) const;
  int threads(const Core& core) const;
  int shared_bytes(const Core& core) const;
  int scratch_bytes(const Core& core) const;
  // For kQuads: how many vectors of sums a thread hands to the other workers along the depth at a time.
  int sum_pass_vectors(const Core& core) const;
  int64_t tiles(const Core& core, const Problem& problem) const;
  std::string name(const Core& core) const;
};

// Whether the sizes may differ from run to run. Then the choice is among a few, since each is another shader.
enum class Sizes : bool { kFixed, kFree };

// The tiles that fit the device and make sense for the problem. Never empty.
std::vector<Tile> candidate_tiles(const DeviceProfile& profile, const Core& core, const Problem& problem, Sizes sizes);
Tile choose_tile(const DeviceProfile& profile, const Core& core, const Problem& problem, Sizes sizes);
// The dozen or so of least estimated cost, which are worth measuring.
std::vector<Tile> promising_tiles(const DeviceProfile& profile, const Core& core, const Problem& problem);

}  // namespace pumice::kernels
