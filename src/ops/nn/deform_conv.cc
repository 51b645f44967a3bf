// Deformable convolution: each tap reads the input at an offset that comes from data, by linear interpolation.
#include "ops/lowering/checks.h"
#include "ops/lowering/node_builder.h"
#include "ops/lowering/operator.h"
#include "ops/lowering/scalar_functions.h"
#include "ops/nn/conv.h"
#include "ops/nn/sliding_window.h"
#include "ops/vision/interpolation.h"

namespace pumice::ops {
namespace {

// The im2col matrix, as [image, output pixel..., tap..., channel]. Each entry is interpolated at its tap's own offset.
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

// The im2col matrix is stored, unlike Conv's. As an implicit GEMM, each entry would be interpolated again for every
// tile of output channels.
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

Operators deform_conv_operators() {
  return {
      {"DeformConv", 19, kFloats, Signature(5, 1, "dilations group kernel_shape offset_group pads strides"),
       lower_deform_conv},
  };
}

}  // namespace pumice::ops
