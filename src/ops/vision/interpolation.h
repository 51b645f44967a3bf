// Interpolation between a tensor's elements, which Resize, GridSample, RoiAlign and DeformConv share. A tap is one of
// the elements that an interpolated value is a weighted sum of.
#pragma once

#include <span>
#include <vector>

#include "ops/lowering/call.h"
#include "ops/lowering/scalar_functions.h"

namespace pumice::ops {

// The float type in which elements of `type` are interpolated.
DataType blended_as(DataType type);
// Converts an interpolated value back to `type`. Integers round to the nearest, and saturate.
Expr from_blend(const Expr& blend, DataType type);

// A correctly rounded division, which Vulkan's is not. It is for a coordinate that may lie exactly on the image's edge,
// where an error in the last bit would put it outside.
Expr divide_exactly(const Expr& a, const Expr& b);
Expr round_down(const Expr& x);
Expr round_up(const Expr& x);

// Converts a float with a whole value to an index, which may be out of range. Huge values saturate, and NaN gives 0.
Dim to_index(const Expr& whole);
// Clamps an index to [0, size). The size must not be 0.
Dim clamp(const Dim& index, const Dim& size);

struct Coordinate {
  Dim whole;
  Expr fraction;  // In [0, 1), or NaN.
};
Coordinate split(const Expr& coordinate, DataType fraction_type);

// A tap along one axis. Its index may lie outside the tensor.
struct Tap {
  Dim index;
  Expr weight;
};
using Taps = std::vector<Tap>;

Taps linear_taps(const Coordinate& at);
// Keys, "Cubic convolution interpolation for digital image processing", 1981. `a` is the kernel's slope at distance 1.
Taps cubic_taps(const Coordinate& at, double a);
Expr cubic_weight(const Expr& distance, double a);

// weight * element, except that a weight of 0 gives 0 even if the element is infinite or NaN.
Expr weighted(const Expr& weight, const Expr& element);
// Separable interpolation: the weighted sum of `read` over every combination of one tap from each axis.
Expr blend(std::span<const Taps> axes, const Formula& read);

// The element of `x` at the leading indices `plane` and the spatial ones `pixel`, or 0 if the pixel is outside. `x`
// must not be empty.
Expr zero_padded(const Value& x, const Index& plane, const Index& pixel);

}  // namespace pumice::ops
