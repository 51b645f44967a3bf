// How attention uses the layout of matrix units, so that scores become weights without leaving their lanes.
//
// The queries are the left operand, and the sums must spread them over the lanes in the same way. On NVIDIA's GPUs that
// holds for the instruction as it is, and on AMD's and Intel's for the transposed product. The order of the keys is
// free, so they lie in shared memory in one that gives each lane runs of kKeyRun neighbours.
#pragma once

#include <optional>

#include "kernels/codegen/mma.h"

namespace pumice::kernels::attention {

// The neighbouring keys that a thread scores together, which lets it read a mask in whole vectors.
constexpr int kKeyRun = 8;
// The kernels on matrix units take a subgroup's keys in pairs of fragments.
constexpr int kLeastKeyFragments = 2;

class ScoreOrder {
 public:
  // In the device's layout if that is known and allows it, and otherwise in an opaque one. Nothing if neither will do.
  static std::optional<ScoreOrder> of(const DeviceProfile& profile);

  const Mma& mma() const { return mma_; }
  // The queries are fetched `step` channels at a time, by so many lanes, each of which takes a run of chunks of a row.
  int step() const;
  int query_lanes() const { return 1 << distinct(mma_.layout.left.lanes).size(); }
  int lane_chunks() const;

  // Defines the parameters of codegen/mma.glsl, and those of the order.
  void define(ShaderWriter& shader) const;

 private:
  explicit ScoreOrder(Mma mma);
  bool is_usable() const;
  AxisBits output_lanes() const;

  Mma mma_;
  AxisBits keys_;      // What the bits of a key's number are, within a pair of fragments of scores.
  AxisBits weights_;   // The same in the left operands that those become.
  AxisBits gathered_;  // Those of `keys_` in which lanes differ that must hold the same weights.
};

}  // namespace pumice::kernels::attention
