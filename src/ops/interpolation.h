// Reading a tensor between its elements: what Resize, GridSample, RoiAlign and DeformConv share.
#pragma once

#include <span>
#include <vector>

#include "ops/call.h"
#include "ops/functions.h"

namespace pumice::ops {

// The type in which elements of `type` are blended.
DataType blended_as(DataType type);
// A blend as an element of `type`. Integers round to the nearest, and saturate.
Expr from_blend(const Expr& blend, DataType type);

// For a coordinate that is compared with the edge of the image, where it may well lie exactly.
Expr divide_exactly(const Expr& a, const Expr& b);
Expr round_down(const Expr& x);
Expr round_up(const Expr& x);

// A whole float as an index, which may be out of range. Huge values saturate, and NaN gives 0.
Dim to_index(const Expr& whole);
// The nearest index into an axis that is not empty.
Dim clamp(const Dim& index, const Dim& size);

struct Coordinate {
  Dim whole;
  Expr fraction;  // In [0, 1), or NaN.
};
Coordinate split(const Expr& coordinate, DataType fraction_type);

// An element that a blend reads along one axis. It may lie outside the tensor.
struct Tap {
  Dim index;
  Expr weight;
};
using Taps = std::vector<Tap>;

Taps linear_taps(const Coordinate& at);
// Keys' cubic convolution, with the slope `a` at distance 1.
Taps cubic_taps(const Coordinate& at, double a);
Expr cubic_weight(const Expr& distance, double a);

// A tap's share of a blend. With a weight of 0 it has none, even if its element is infinite or NaN.
Expr weighted(const Expr& weight, const Expr& element);
// The weighted sum of `read` over every choice of one tap for each axis.
Expr blend(std::span<const Taps> axes, const Formula& read);

// `x` at `plane` followed by `pixel`, or 0 if the pixel is outside. `x` is not empty.
Expr zero_padded(const Value& x, const Index& plane, const Index& pixel);

}  // namespace pumice::ops
