// Transposed convolution. Each output gathers from the inputs that contribute to it, so nothing is added atomically.
#include <algorithm>
#include <set>

#include "ops/lowering/checks.h"
#include "ops/lowering/composition.h"
#include "ops/lowering/node_builder.h"
#include "ops/lowering/operator.h"
#include "ops/nn/conv.h"

namespace pumice::ops {
namespace {

// The geometry of one spatial axis. Input i times tap k is added at i * stride + k * dilation, and the first `cropped`
// of those positions are left out of the output. `reach` is the length of the dilated kernel.
struct Axis {
  int64_t stride = 1;
  int64_t dilation = 1;
  Dim reach;
  Dim cropped;
  Dim output;
};

std::vector<Axis> axes_of(Call& op, const Shape& input, const Shape& kernel) {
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

  std::vector<Axis> axes;
  for (size_t i = 0; i < rank; ++i) {
    op.require(op.at_most(1, kernel[i]), "the kernel is empty");
    Axis& axis = axes.emplace_back(Axis{strides[i], dilations[i], (kernel[i] - 1) * dilations[i] + 1});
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
  return axes;
}

// Whether `x` is a constant with no infinity or NaN, or is computed from such alone, like a dequantised weight.
bool comes_from_finite_constants(const Value& x) {
  const ir::Graph& graph = *x.graph;
  // A node's inputs have lower numbers than its output. So taking the highest number first visits each tensor once.
  for (std::set<ir::TensorId> pending{x.id}; !pending.empty();) {
    const ir::TensorId id = pending.extract(std::prev(pending.end())).value();
    const ir::Tensor& tensor = graph.tensors[id];
    if (tensor.role == ir::Role::kInput || (tensor.contents && !tensor.contents->is_finite())) return false;
    if (tensor.contents) continue;
    for (const ir::TensorId read : std::ranges::lower_bound(graph.nodes, id, {}, &ir::Node::output)->inputs()) {
      if (read < id) pending.insert(read);
    }
  }
  return true;
}

class ConvTranspose {
 public:
  explicit ConvTranspose(Call& op)
      : op_(op),
        x_(op.input(0)),
        weight_(op.input(1)),
        groups_(groups_of(op, x_, weight_)),
        inputs_per_group_(divide_evenly(op, weight_.shape[0], groups_, "the number of input channels")),
        shape_{x_.shape[0], weight_.shape[1] * groups_} {
    op.unify(x_.shape[1], weight_.shape[0], "the input's channels and those that the weights expect");
    axes_ = axes_of(op, slice(x_.shape, 2), filter_shape(op, weight_));
    for (const Axis& axis : axes_) shape_.push_back(axis.output);
  }

  // Sub-pixel convolution: the outputs at each offset within the stride (a phase) are an ordinary convolution, with a
  // subset of the taps. So no zeros are inserted between the inputs. The zero padding around the input is still
  // multiplied, and 0 times infinity is NaN, so this needs finite weights.
  Value as_subpixel_conv() const {
    NodeBuilder node(op_);
    const Dim image = node.keep(shape_[0]);
    Shape uncropped = slice(shape_, 0, 2);
    Index pixel;
    for (const Axis& axis : axes_) {
      const Dim cells = ceil_div(axis.cropped + axis.output, axis.stride);
      const Dim cell = node.keep(cells);
      pixel.push_back(cell * axis.stride + node.keep(axis.stride));
      uncropped.push_back(cells * axis.stride);
    }
    const Source source = sources_of(node, pixel);
    const Channels channels = channels_of(node);
    // If all phases have the same number of taps, `is_tap` is always true. They then read the same inputs, and become
    // columns of one GEMM. Otherwise a phase must skip the inputs that it has no tap for, since one may be infinite.
    const Expr input = branch(source.is_input & source.is_tap, x_(join({image, channels.input}, source.pixel)), 0);
    const Expr weight = branch(source.is_tap, weight_(join({channels.input, channels.in_group}, source.tap)), 0);
    const Value whole = node.store(x_.type, uncropped, join({image, channels.output}, pixel),
                                   node.contract(input, weight, x_.type) + bias(channels.output));
    return op_.map(x_.type, shape_,
                   [&](const Index& i) { return whole(join(slice(i, 0, 2), before_cropping(slice(i, 2)))); });
  }

  // A GEMM that multiplies every input by every tap, and then col2im to sum the products. It needs more memory, but
  // multiplies no padding, so an infinite weight affects only the outputs that it should.
  Value as_gemm_and_col2im() const {
    NodeBuilder multiply(op_);
    const Dim image = multiply.keep(shape_[0]);
    const Index pixel = multiply.keep(slice(x_.shape, 2));
    const Index tap = multiply.keep(slice(weight_.shape, 2));
    const Channels channels = channels_of(multiply);
    const Expr product = multiply.contract(x_(join({image, channels.input}, pixel)),
                                           weight_(join({channels.input, channels.in_group}, tap)), x_.type);
    const Value columns = multiply.store(evaluated_as(x_.type), join(slice(shape_, 0, 2), extents_of(join(tap, pixel))),
                                         join({image, channels.output}, join(tap, pixel)), product);

    NodeBuilder add(op_);
    const Index i = add.keep(shape_);
    const Source source = sources_of(add, before_cropping(slice(i, 2)));
    const Expr term = columns(join(slice(i, 0, 2), join(source.tap, source.pixel)));
    return add.store(x_.type, i, add.sum(branch(source.is_input & source.is_tap, term, 0)) + bias(i[1]));
  }

 private:
  // An input pixel, and the tap by which it contributes to some output. Either may be out of range.
  struct Source {
    Index pixel;
    Index tap;
    Expr is_input = ir::truth(true);
    Expr is_tap = ir::truth(true);
  };
  // Adds reduced loops over the sources of `output`, which is a position before cropping.
  Source sources_of(NodeBuilder& node, const Index& output) const {
    Source source;
    for (size_t i = 0; i < axes_.size(); ++i) {
      const Axis& axis = axes_[i];
      const Dim back = node.reduce(ceil_div(axis.reach, axis.stride));
      const Dim offset = back * axis.stride + mod(output[i], axis.stride);
      source.pixel.push_back(floor_div(output[i], axis.stride) - back);
      source.tap.push_back(floor_div(offset, axis.dilation));
      source.is_input = source.is_input & within(source.pixel[i], x_.shape[2 + i]);
      source.is_tap = source.is_tap & below(offset, axis.reach) & below(mod(offset, axis.dilation), 1);
    }
    return source;
  }

  struct Channels {
    Dim input;
    Dim output;
    Dim in_group;  // Of the output.
  };
  // Adds kept loops over the groups and their output channels, and a reduced loop over a group's input channels.
  Channels channels_of(NodeBuilder& node) const {
    const Dim group = node.keep(groups_);
    const Dim in_group = node.keep(weight_.shape[1]);
    return {group * inputs_per_group_ + node.reduce(inputs_per_group_), group * weight_.shape[1] + in_group, in_group};
  }

  Index before_cropping(Index pixel) const {
    for (size_t i = 0; i < axes_.size(); ++i) pixel[i] = pixel[i] + axes_[i].cropped;
    return pixel;
  }
  Expr bias(const Dim& channel) const { return bias_at(op_, optional_input(op_, 2), channel, shape_[1]); }

  Call& op_;
  const Value& x_;
  const Value& weight_;
  int64_t groups_;
  Dim inputs_per_group_;
  Shape shape_;  // Of the output.
  std::vector<Axis> axes_;
};

Outputs lower_conv_transpose(Call& op) {
  const ConvTranspose conv(op);
  return comes_from_finite_constants(op.input(1)) ? conv.as_subpixel_conv() : conv.as_gemm_and_col2im();
}

Outputs lower_conv_transpose_with_dynamic_pads(Call& op) {
  Composition::Attributes attributes = op.node().attributes;
  if (op.has_input(2)) attributes["pads"] = op.host_constants(2);
  Composition c(op);
  return c.finish({c.add("ConvTranspose", {c.input(0), c.input(1), c.input(3)}, attributes)});
}

}  // namespace

Operators conv_transpose_operators() {
  return {
      {"ConvTranspose", 1, kFloats,
       Signature(3, 1, "auto_pad dilations group kernel_shape output_padding output_shape pads strides"),
       lower_conv_transpose},
      microsoft({"ConvTransposeWithDynamicPads", 1, kFloats,
                 Signature(4, 1, "auto_pad dilations group kernel_shape output_padding strides"),
                 lower_conv_transpose_with_dynamic_pads}),
  };
}

}  // namespace pumice::ops
