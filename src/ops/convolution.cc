// Convolution, as a matrix product whose left operand is a window onto the input. No unfolded copy is ever stored.
#include "ops/node_builder.h"
#include "ops/registry.h"
#include "ops/window.h"

namespace pumice::ops {
namespace {

Outputs lower_conv(Call& op) {
  const Value& x = op.input(0);
  const Value& weight = op.input(1);
  op.require(x.rank() >= 3 && weight.rank() == x.rank(), "the input and the weights must have one rank, of 3 or more");
  const int64_t groups = op.integer("group", 1);
  op.require(groups > 0 && groups <= INT32_MAX, "group is {}", groups);
  const Dim& inputs_per_group = weight.shape[1];
  const Dim outputs_per_group = floor_div(weight.shape[0], groups);
  op.unify(x.shape[1], inputs_per_group * groups, "the input's channels and those that the weights expect");
  op.require(op.equals(outputs_per_group * groups, weight.shape[0]), "the output channels do not divide into groups");
  const Shape kernel = slice(weight.shape, 2);
  if (const auto declared = op.find<std::vector<int64_t>>("kernel_shape"); declared && !declared->empty()) {
    op.require(declared->size() == kernel.size(), "kernel_shape does not match the weights");
    for (size_t i = 0; i < kernel.size(); ++i) op.unify((*declared)[i], kernel[i], "kernel_shape and the weights");
  }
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
  // A depthwise convolution reuses too little for the matrix units to help.
  const bool is_depthwise = groups > 1 && inputs_per_group == 1;
  Expr value = is_depthwise ? node.sum(input * coefficient) : node.contract(input, coefficient, x.type);
  if (op.has_input(2)) {
    const Value& bias = op.input(2);
    op.require(bias.rank() == 1, "the bias must have rank 1");
    op.unify(bias.shape[0], weight.shape[0], "the bias's size and the output channels");
    value = value + bias({channel});
  }
  return node.store(x.type, join({x.shape[0], weight.shape[0]}, window.output_shape()), join({image, channel}, pixel),
                    value);
}

}  // namespace

Operators convolution_operators() { return {{"Conv", 1, kFloats, lower_conv}}; }

}  // namespace pumice::ops
