// Convolution as an implicit GEMM: the left operand is the im2col matrix, written as an expression that reads the
// input, and never stored.
#include "ops/nn/conv.h"

#include "ops/lowering/checks.h"
#include "ops/lowering/composition.h"
#include "ops/lowering/node_builder.h"
#include "ops/lowering/operator.h"
#include "ops/nn/sliding_window.h"

namespace pumice::ops {
namespace {

Outputs lower_conv(Call& op) { return convolve(op, op.input(0), op.input(1), optional_input(op, 2)); }

// Both the input and the weights have their channels last.
Outputs lower_nhwc_conv(Call& op) {
  const int rank = op.input(0).rank();
  op.require(rank >= 3 && op.input(1).rank() == rank, "the input and the weights must have one rank, of 3 or more");
  Composition c(op);
  const Composition::Name y =
      c.add("Conv", {c.channels_first(c.input(0), rank), c.channels_first(c.input(1), rank), c.input(2)},
            op.node().attributes);
  return c.finish({c.channels_last(y, rank)});
}

}  // namespace

int64_t groups_of(const Call& op, const Value& x, const Value& weight) {
  op.require(x.rank() >= 3 && weight.rank() == x.rank(), "the input and the weights must have one rank, of 3 or more");
  return count_attribute(op, "group", 1);
}

Shape filter_shape(Call& op, const Value& weight) {
  Shape kernel = slice(weight.shape, 2);
  if (const auto declared = op.find<std::vector<int64_t>>("kernel_shape"); declared && !declared->empty()) {
    op.require(declared->size() == kernel.size(), "kernel_shape does not match the weights");
    for (size_t i = 0; i < kernel.size(); ++i) op.unify((*declared)[i], kernel[i], "kernel_shape and the weights");
  }
  return kernel;
}

Expr bias_at(Call& op, const std::optional<Value>& bias, const Dim& channel, const Dim& channels) {
  if (!bias) return 0;
  require_rank(*bias, 1, "the bias");
  op.unify(bias->shape[0], channels, "the bias's size and the output channels");
  return (*bias)({channel});
}

Value convolve(Call& op, const Value& x, const Value& weight, const std::optional<Value>& bias) {
  const int64_t groups = groups_of(op, x, weight);
  const Dim& inputs_per_group = weight.shape[1];
  const Dim outputs_per_group = divide_evenly(op, weight.shape[0], groups, "the number of output channels");
  op.unify(x.shape[1], inputs_per_group * groups, "the input's channels and those that the weights expect");
  const Shape kernel = filter_shape(op, weight);
  const Window window(op, slice(x.shape, 2), kernel);

  NodeBuilder node(op);
  const Dim image = node.keep(x.shape[0]);
  const Index pixel = node.keep(window.output_shape());
  const Dim group = node.keep(groups);
  const Dim channel = group * outputs_per_group + node.keep(outputs_per_group);
  const Index tap = node.reduce(kernel);
  const Dim input_channel = node.reduce(inputs_per_group);

  const Index source = window.source(pixel, tap);
  const Expr input =
      branch(window.is_in_input(source), x(join({image, group * inputs_per_group + input_channel}, source)), 0);
  const Expr coefficient = weight(join({channel, input_channel}, tap));
  // In a depthwise convolution no input is shared between output channels, so a GEMM's tiles would have nothing to
  // reuse. It is a plain reduction over the window instead.
  const bool is_depthwise = groups > 1 && inputs_per_group == 1;
  const Expr sum = is_depthwise ? node.sum(input * coefficient) : node.contract(input, coefficient, x.type);
  return node.store(x.type, join({x.shape[0], weight.shape[0]}, window.output_shape()), join({image, channel}, pixel),
                    sum + bias_at(op, bias, channel, weight.shape[0]));
}

Operators conv_operators() {
  return {
      {"Conv", 1, kFloats, Signature(3, 1, "auto_pad dilations group kernel_shape pads strides"), lower_conv},
      microsoft({"NhwcConv", 1, kFloats, Signature(3, 1, "auto_pad dilations group kernel_shape pads strides"),
                 lower_nhwc_conv}),
  };
}

}  // namespace pumice::ops
