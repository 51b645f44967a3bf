// The geometry of Resize: how long each axis becomes, and where in the input each output lies.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "ops/vision/interpolation.h"

namespace pumice::ops {

// The input coordinate of an output index, as the fraction (step * index + offset) / divisor.
struct Line {
  Dim step;
  Dim offset;
  Dim divisor;
};

// If the scale is an exact fraction, coordinates are computed in integers, from `line`. Then ties round exactly at any
// size, and the source of a 2x upsampling simplifies to `index / 2`. Otherwise they are floats, from `place`.
struct ResizedAxis {
  int axis = 0;
  Dim input;
  Dim output;
  Expr scale;
  std::optional<Line> line;
  bool overflows_index = false;           // Whether the line's products need more than 32 bits.
  std::function<Expr(const Dim&)> place;  // The input coordinate of an output index, if there is no line.
  bool extrapolates = false;

  Coordinate coordinate(const Dim& at, DataType fraction_type) const;
  // `rounding` is a value of nearest_mode. The result may be out of range.
  Dim nearest(const Dim& at, std::string_view rounding) const;
  // Whether output index `at` lies outside the input, and so takes extrapolation_value.
  Expr is_outside(const Dim& at) const;
};

// The axes that a Resize or an Upsample changes, outermost first.
std::vector<ResizedAxis> resized_axes(Call& op);

}  // namespace pumice::ops
