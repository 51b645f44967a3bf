// The C++ side of mma.glsl: what a lane holds of each matrix, and GLSL that finds its way in a layout.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "hardware/mma_layout.h"
#include "kernels/codegen/shader_writer.h"

namespace pumice::kernels {

// The device's MMA instruction as a kernel sees it, which may be as the transposed product.
struct Mma {
  // In the device's own layout, which must be known.
  static Mma of(const DeviceProfile& profile, bool is_transposed);
  // For any layout, as mma_staging.glsl describes. Nothing if a lane would get less than a chunk of an operand's row.
  static std::optional<Mma> opaque(const DeviceProfile& profile);

  // Whether both operands spread K alike, over the lanes and within each.
  bool is_symmetric() const;
  // The order in which mma.glsl takes a lane's elements of the left operand, two to a word.
  AxisBits left_order() const;
  // What emulation or staging needs for a workgroup of so many threads. Otherwise 0.
  int shared_bytes(int threads) const;
  void define(ShaderWriter& shader) const;

  MmaLayout layout;
  MatrixShape shape;
  int lanes = 0;
  bool is_transposed = false;
  bool is_emulated = false;
  bool is_opaque = false;
};

// GLSL for the number whose bits mean `to`, from a `variable` whose bits mean `from`. Bits that either lacks are 0.
std::string moved_bits(std::string_view variable, const AxisBits& from, const AxisBits& to);

// The bits of a lane's number that are along the axis.
int lane_mask(const FragmentLayout& fragment, MatrixAxis axis);

// Whether the bits of a lane's number along the axis are that axis's lowest.
bool lanes_come_first(const FragmentLayout& fragment, MatrixAxis axis);

}  // namespace pumice::kernels
