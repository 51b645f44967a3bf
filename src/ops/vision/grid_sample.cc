// GridSample, which reads an image at coordinates that come from data, and AffineGrid, which makes such coordinates.
#include "ops/lowering/checks.h"
#include "ops/lowering/operator.h"
#include "ops/lowering/scalar_functions.h"
#include "ops/vision/interpolation.h"

namespace pumice::ops {
namespace {

constexpr double kCubicSlope = -0.75;

// Converts a grid coordinate to pixels. With align_corners, -1 and 1 are the centres of the outermost pixels, and
// otherwise their outer edges.
Expr in_pixels(const Expr& normalized, const Dim& size, bool aligns_corners) {
  const DataType real = normalized.type();
  return aligns_corners ? (normalized + 1) * 0.5 * size_as(size - 1, real)
                        : ((normalized + 1) * size_as(size, real) - 1) * 0.5;
}

// The inverse of in_pixels.
Expr normalized(const Dim& pixel, const Dim& size, bool aligns_corners, DataType real) {
  return size_as(2 * pixel + 1 - size, real) / size_as(aligns_corners ? max(size - 1, 1) : size, real);
}

// Reflection padding: folds a pixel back into the image, about the grid coordinates -1 and 1.
Dim reflected(const Dim& at, const Dim& size, bool aligns_corners) {
  const Dim period = aligns_corners ? max(2 * (size - 1), 1) : 2 * size;
  const Dim phase = mod(at, period);
  return min(phase, period - phase - (aligns_corners ? 0 : 1));
}

Outputs lower_grid_sample(Call& op) {
  const Value& x = op.input(0);
  const Value& grid = op.input(1);
  const int rank = x.rank() - 2;
  op.require(rank >= 1 && grid.rank() == x.rank(), "the input and the grid must have one rank, of 3 or more");
  op.unify(grid.shape.back(), rank, "the grid's last size and the number of spatial axes");
  const Shape shape =
      join({op.unify(x.shape[0], grid.shape[0], "the batch sizes"), x.shape[1]}, slice(grid.shape, 1, rank + 1));
  require_elements(op, x, shape, "the image");

  const std::string mode = op.text("mode", "linear");
  const bool is_cubic = mode == "cubic" || mode == "bicubic";
  op.require(is_cubic || mode == "linear" || mode == "bilinear" || mode == "nearest", "mode '{}' is unknown", mode);
  const std::string padding = op.text("padding_mode", "zeros");
  op.require(padding == "zeros" || padding == "border" || padding == "reflection", "padding_mode '{}' is unknown",
             padding);
  const bool aligns_corners = op.flag("align_corners");
  const DataType real = blended_as(x.type);

  return op.map(x.type, shape, [&](const Index& i) {
    const auto read = [&](Index pixel) {
      if (padding == "zeros") return zero_padded(x, slice(i, 0, 2), pixel);
      for (int axis = 0; axis < rank; ++axis) {
        const Dim& size = x.shape[2 + axis];
        pixel[axis] = padding == "border" ? clamp(pixel[axis], size) : reflected(pixel[axis], size, aligns_corners);
      }
      return x(join(slice(i, 0, 2), pixel));
    };
    Index nearest;
    std::vector<Taps> taps;
    for (int axis = 0; axis < rank; ++axis) {
      // The grid's coordinates are in the order (x, y, z), the reverse of the tensor's axes.
      const Expr given = grid(join(join({i[0]}, slice(i, 2)), {rank - 1 - axis}));
      const Expr at = in_pixels(given, x.shape[2 + axis], aligns_corners);
      nearest.push_back(to_index(ir::apply(Op::kRound, {at})));
      taps.push_back(is_cubic ? cubic_taps(split(at, real), kCubicSlope) : linear_taps(split(at, real)));
    }
    if (mode == "nearest") return read(nearest);
    return from_blend(blend(taps, [&](const Index& pixel) { return cast(read(pixel), real); }), x.type);
  });
}

Outputs lower_affine_grid(Call& op) {
  const Value& theta = op.input(0);
  const Shape size = op.host_sizes(1);
  const auto rank = std::ssize(size) - 2;
  op.require(rank == 2 || rank == 3, "size has {} entries, not 4 or 5", size.size());
  for (const Dim& length : size) op.require(op.at_most(0, length), "size contains {}", op.value_of(length));
  op.require(theta.rank() == 3 && op.equals(theta.shape[1], rank) && op.equals(theta.shape[2], rank + 1),
             "theta must hold matrices of {} by {}", rank, rank + 1);
  const Dim batch = op.unify(theta.shape[0], size[0], "the batch sizes");
  return op.map(theta.type, join(join({batch}, slice(size, 2)), {rank}), [&](const Index& i) {
    Expr sum = theta({i[0], i.back(), rank});
    for (int axis = 0; axis < rank; ++axis) {
      const Expr at = normalized(i[1 + axis], size[2 + axis], op.flag("align_corners"), sum.type());
      sum = sum + theta({i[0], i.back(), rank - 1 - axis}) * at;
    }
    return sum;
  });
}

}  // namespace

Operators grid_sample_operators() {
  return {
      {"AffineGrid", 20, kFloats, Signature(2, 1, "align_corners"), lower_affine_grid},
      {"GridSample", 16, kNumbers | kBools, Signature(2, 1, "align_corners mode padding_mode"), lower_grid_sample},
  };
}

}  // namespace pumice::ops
