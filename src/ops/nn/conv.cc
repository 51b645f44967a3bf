// Convolution as an implicit GEMM: the left operand is the im2col matrix, written as an expression that reads the
// input, and never stored.
#include "ops/nn/conv.h"

#include "ops/lowering/checks.h"
#include "ops/lowering/composition.h"
#include "ops/lowering/node_builder.h"
#include "ops/lowering/operator.h"
#include "ops/lowering/scalar_functions.h"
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

// A depthwise causal convolution in one dimension, which carries the last inputs from one run to the next.
Outputs lower_causal_conv_with_state(Call& op) {
  const Value& x = op.input(0);
  const Value& weight = op.input(1);
  require_rank(x, 3, "the input");
  require_rank(weight, 3, "the weights");
  require_shape(op, weight, {x.shape[1], 1, weight.shape[2]}, "the weights");
  op.require(op.at_most(1, weight.shape[2]), "the kernel is empty");
  const Shape state{x.shape[0], x.shape[1], weight.shape[2] - 1};
  if (op.has_input(2)) require_shape(op, op.input(2), {x.shape[1]}, "the bias");
  if (op.has_input(3)) require_shape(op, op.input(3), state, "past_state");
  const std::string activation = op.text("activation", "none");
  op.require(activation == "none" || activation == "silu" || activation == "swish", "activation '{}' is unknown",
             activation);
  // Reads the concatenation of the past state and the input, along time.
  const auto sample = [&](const Index& i, const Dim& time) {
    return branch(below(time, state[2]), op.has_input(3) ? op.input(3)({i[0], i[1], time}) : 0,
                  x({i[0], i[1], time - state[2]}));
  };

  NodeBuilder node(op);
  const Index i = node.keep(x.shape);
  const Dim tap = node.reduce(weight.shape[2]);
  const Expr y = node.sum(sample(i, i[2] + tap) * weight({i[1], 0, tap})) + (op.has_input(2) ? op.input(2)({i[1]}) : 0);
  return std::vector{node.store(x.type, i, activation == "none" ? y : y * sigmoid(y)),
                     op.map(x.type, state, [&](const Index& at) { return sample(at, x.shape[2] + at[2]); })};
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
      {"CausalConvWithState", 27, kFloats, Signature(4, 2, "activation"), lower_causal_conv_with_state},
      {"Conv", 1, kFloats, Signature(3, 1, "auto_pad dilations group kernel_shape pads strides"), lower_conv},
      microsoft({"NhwcConv", 1, kFloats, Signature(3, 1, "auto_pad dilations group kernel_shape pads strides"),
                 lower_nhwc_conv}),
  };
}

}  // namespace pumice::ops
