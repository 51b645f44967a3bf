// Convolution, as a matrix product whose left operand is a window onto the input. No unfolded copy is ever stored.
#include "ops/convolution.h"

#include "ops/checks.h"
#include "ops/node_builder.h"
#include "ops/registry.h"
#include "ops/window.h"

namespace pumice::ops {
namespace {

Expr bias_at(Call& op, const std::optional<Value>& bias, const Dim& channel, const Dim& channels) {
  if (!bias) return 0;
  require_rank(*bias, 1, "the bias");
  op.unify(bias->shape[0], channels, "the bias's size and the output channels");
  return (*bias)({channel});
}

Outputs lower_conv(Call& op) { return convolve(op, op.input(0), op.input(1), optional_input(op, 2)); }

// One spatial axis of ConvTranspose. Input i spreads tap k to i * stride + k * dilation, and `cropped` of that is cut
// off the front.
struct Spread {
  int64_t stride = 1;
  int64_t dilation = 1;
  Dim reach;
  Dim cropped;
  Dim output;
};

std::vector<Spread> spreads_of(Call& op, const Shape& input, const Shape& kernel) {
  const size_t rank = input.size();
  const auto strides = list_attribute(op, "strides", rank, 1);
  const auto dilations = list_attribute(op, "dilations", rank, 1);
  const auto pads = list_attribute(op, "pads", 2 * rank, 0);
  const auto extra = list_attribute(op, "output_padding", rank, 0);
  const auto wanted = op.find<std::vector<int64_t>>("output_shape").value_or(std::vector<int64_t>{});
  op.require(wanted.empty() || wanted.size() == rank || wanted.size() == rank + 2, "output_shape has the wrong length");
  const std::string mode = op.text("auto_pad", "NOTSET");
  const bool same = mode == "SAME_UPPER" || mode == "SAME_LOWER";
  op.require(same || mode == "NOTSET" || mode == "VALID" || mode.empty(), "auto_pad '{}' is unknown", mode);

  std::vector<Spread> spreads;
  for (size_t i = 0; i < rank; ++i) {
    op.require(op.at_most(1, kernel[i]) && op.at_most(1, input[i]), "a spatial axis is empty");
    Spread& axis = spreads.emplace_back(Spread{strides[i], dilations[i], (kernel[i] - 1) * dilations[i] + 1});
    const Dim whole = (input[i] - 1) * axis.stride + axis.reach + extra[i];
    if (same || !wanted.empty()) {
      axis.output = wanted.empty() ? input[i] * axis.stride : wanted[wanted.size() - rank + i];
      const Dim surplus = max(whole - axis.output, 0);
      axis.cropped = mode == "SAME_UPPER" ? floor_div(surplus, 2) : ceil_div(surplus, 2);
    } else {
      axis.cropped = mode == "VALID" ? 0 : pads[i];
      axis.output = whole - (mode == "VALID" ? 0 : pads[i] + pads[rank + i]);
    }
    op.require(op.at_most(1, axis.output), "the output would have size {}", op.value_of(axis.output));
    axis.output = max(axis.output, 1);
  }
  return spreads;
}

// An ordinary convolution with a column for each phase of the stride, so that no zero between inputs is multiplied.
Outputs lower_conv_transpose(Call& op) {
  const Value& x = op.input(0);
  const Value& weight = op.input(1);
  const int64_t groups = groups_of(op, x, weight);
  const Dim inputs_per_group = divide_evenly(op, weight.shape[0], groups, "the number of input channels");
  const Dim channels = weight.shape[1] * groups;
  op.unify(x.shape[1], weight.shape[0], "the input's channels and those that the weights expect");
  const std::vector<Spread> spreads = spreads_of(op, slice(x.shape, 2), filter_shape(op, weight));

  NodeBuilder node(op);
  const Dim image = node.keep(x.shape[0]);
  Shape uncropped{x.shape[0], channels};
  Index pixel;
  Index source;
  Index tap;
  Expr is_input = ir::truth(true);
  Expr is_tap = ir::truth(true);
  for (const Spread& axis : spreads) {
    const Dim cells = ceil_div(axis.cropped + axis.output, axis.stride);
    const Dim cell = node.keep(cells);
    const Dim phase = node.keep(axis.stride);
    const Dim back = node.reduce(ceil_div(axis.reach, axis.stride));
    const Dim offset = back * axis.stride + phase;
    is_input = is_input & within(cell - back, x.shape[uncropped.size()]);
    is_tap = is_tap & below(offset, axis.reach) & below(mod(offset, axis.dilation), 1);
    uncropped.push_back(cells * axis.stride);
    pixel.push_back(cell * axis.stride + phase);
    source.push_back(cell - back);
    tap.push_back(floor_div(offset, axis.dilation));
  }
  const Dim group = node.keep(groups);
  const Dim in_group = node.keep(weight.shape[1]);
  const Dim channel = group * weight.shape[1] + in_group;
  const Dim input_channel = group * inputs_per_group + node.reduce(inputs_per_group);
  const Expr sum = node.contract(branch(is_input, x(join({image, input_channel}, source)), 0),
                                 branch(is_tap, weight(join({input_channel, in_group}, tap)), 0), x.type);
  const Value whole = node.store(x.type, uncropped, join({image, channel}, pixel),
                                 sum + bias_at(op, optional_input(op, 2), channel, channels));

  Shape shape{x.shape[0], channels};
  for (const Spread& axis : spreads) shape.push_back(axis.output);
  return op.map(x.type, shape, [&](Index i) {
    for (size_t axis = 0; axis < spreads.size(); ++axis) i[axis + 2] = i[axis + 2] + spreads[axis].cropped;
    return whole(i);
  });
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
  // A depthwise convolution reuses too little for the matrix units to help.
  const bool is_depthwise = groups > 1 && inputs_per_group == 1;
  const Expr sum = is_depthwise ? node.sum(input * coefficient) : node.contract(input, coefficient, x.type);
  return node.store(x.type, join({x.shape[0], weight.shape[0]}, window.output_shape()), join({image, channel}, pixel),
                    sum + bias_at(op, bias, channel, weight.shape[0]));
}

Operators convolution_operators() {
  return {
      {"Conv", 1, kFloats, lower_conv},
      {"ConvTranspose", 1, kFloats, lower_conv_transpose},
  };
}

}  // namespace pumice::ops
