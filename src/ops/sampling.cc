// Operators that read an image at coordinates which come from data.
#include "ops/checks.h"
#include "ops/convolution.h"
#include "ops/interpolation.h"
#include "ops/node_builder.h"
#include "ops/registry.h"
#include "ops/window.h"

namespace pumice::ops {
namespace {

constexpr double kCubicSlope = -0.75;

// A grid's -1 and 1 are the centres of the outermost pixels, or else their outer edges.
Expr in_pixels(const Expr& normalized, const Dim& size, bool aligns_corners) {
  const DataType real = normalized.type();
  return aligns_corners ? (normalized + 1) * 0.5 * size_as(size - 1, real)
                        : ((normalized + 1) * size_as(size, real) - 1) * 0.5;
}

Expr normalized(const Dim& pixel, const Dim& size, bool aligns_corners, DataType real) {
  return size_as(2 * pixel + 1 - size, real) / size_as(aligns_corners ? max(size - 1, 1) : size, real);
}

// The mirrors stand at the grid's -1 and 1.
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
      // The grid lists the innermost axis first.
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

// What each tap of each window of a DeformConv sees: [image, pixel..., tap..., channel].
Value deformed_windows(Call& op, const Window& window, const Shape& kernel) {
  const Value& x = op.input(0);
  const Value& offsets = op.input(2);
  const auto rank = std::ssize(kernel);
  const int64_t groups = count_attribute(op, "offset_group", 1);
  const Dim group_size = divide_evenly(op, x.shape[1], groups, "the number of input channels");
  const Dim taps = element_count(kernel);
  require_shape(op, op.input(2), join({x.shape[0], groups * taps * rank}, window.output_shape()), "offset");
  if (op.has_input(4)) require_shape(op, op.input(4), join({x.shape[0], groups * taps}, window.output_shape()), "mask");

  const Shape shape = join(join({x.shape[0]}, window.output_shape()), join(kernel, {x.shape[1]}));
  require_elements(op, x, shape, "the image");
  return op.map(x.type, shape, [&](const Index& i) {
    const Index pixel = slice(i, 1, 1 + rank);
    const Index tap = slice(i, 1 + rank, 1 + 2 * rank);
    const Dim entry = floor_div(i.back(), group_size) * taps + flatten(tap, kernel);
    std::vector<Taps> around;
    for (const Dim& undeformed : window.source(pixel, tap)) {
      const Expr offset = offsets(join({i[0], entry * rank + std::ssize(around)}, pixel));
      around.push_back(linear_taps(split(size_as(undeformed, offset.type()) + offset, offset.type())));
    }
    const Expr sample = blend(around, [&](const Index& at) { return zero_padded(x, {i[0], i.back()}, at); });
    return op.has_input(4) ? sample * op.input(4)(join({i[0], entry}, pixel)) : sample;
  });
}

// The samples are stored, because inside the product each would be blended again for every tile of output channels.
Outputs lower_deform_conv(Call& op) {
  const Value& x = op.input(0);
  const Value& weight = op.input(1);
  const int64_t groups = groups_of(op, x, weight);
  const Dim outputs_per_group = divide_evenly(op, weight.shape[0], groups, "the number of output channels");
  op.unify(x.shape[1], weight.shape[1] * groups, "the input's channels and those that the weights expect");
  const Shape kernel = filter_shape(op, weight);
  if (op.has_input(3)) require_shape(op, op.input(3), {weight.shape[0]}, "the bias");
  const Window window(op, slice(x.shape, 2), kernel, Window::Overhang::kCutShort);
  const Value samples = deformed_windows(op, window, kernel);

  NodeBuilder node(op);
  const Dim image = node.keep(x.shape[0]);
  const Index pixel = node.keep(window.output_shape());
  const Dim group = node.keep(groups);
  const Dim channel = group * outputs_per_group + node.keep(outputs_per_group);
  const Index tap = node.reduce(kernel);
  const Dim input_channel = node.reduce(weight.shape[1]);
  const Expr sum =
      node.contract(samples(join(join({image}, pixel), join(tap, {group * weight.shape[1] + input_channel}))),
                    weight(join({channel, input_channel}, tap)), x.type);
  return node.store(x.type, join({x.shape[0], weight.shape[0]}, window.output_shape()), join({image, channel}, pixel),
                    sum + (op.has_input(3) ? op.input(3)({channel}) : 0));
}

}  // namespace

Operators sampling_operators() {
  return {
      {"AffineGrid", 20, kFloats, lower_affine_grid},
      {"DeformConv", 19, kFloats, lower_deform_conv},
      {"GridSample", 16, kNumbers | kBools, lower_grid_sample},
  };
}

}  // namespace pumice::ops
