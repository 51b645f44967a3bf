// The geometry of Resize: how long each axis becomes, and where in the input each output lies.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "ops/interpolation.h"

namespace pumice::ops {

// A coordinate as (step * output + offset) / divisor.
struct Line {
  Dim step;
  Dim offset;
  Dim divisor;
};

// Where the scale is a known fraction, coordinates are integer arithmetic. Then ties are exact at any size, and a
// doubling simplifies to `output / 2`.
struct ResizedAxis {
  int axis = 0;
  Dim input;
  Dim output;
  Expr scale;
  std::optional<Line> line;
  bool overflows_index = false;           // Whether the line's products need more than 32 bits.
  std::function<Expr(const Dim&)> place;  // Without a line: the coordinate as a float.
  bool extrapolates = false;

  Coordinate coordinate(const Dim& at, DataType fraction_type) const;
  // `rounding` is a value of nearest_mode. The result may be out of range.
  Dim nearest(const Dim& at, std::string_view rounding) const;
  // Whether the output takes extrapolation_value.
  Expr is_outside(const Dim& at) const;
};

// The axes that a Resize or an Upsample changes, outermost first.
std::vector<ResizedAxis> resized_axes(Call& op);

}  // namespace pumice::ops
