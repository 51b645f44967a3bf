// Operators that scale each element by statistics of its row or channel.
#include "ops/normalization.h"

#include <algorithm>

#include "ops/checks.h"
#include "ops/functions.h"
#include "ops/registry.h"

namespace pumice::ops {
namespace {

Outputs lower_softmax(Call& op) { return softmax(op, op.input(0), softmax_axes(op)); }

Outputs lower_log_softmax(Call& op) {
  const Value& x = op.input(0);
  NodeBuilder node(op);
  const Index i = node.loop_over(x.shape, softmax_axes(op));
  return node.store(x.type, i, log_softmax(node, x(i))(x(i)));
}

Normalized normalize_input_rows(Call& op, bool centres) {
  const Value& x = op.input(0);
  return normalize_rows(op, x,
                        {.axis = op.axis(op.integer("axis", -1), x.rank()),
                         .centres = centres,
                         .epsilon = op.real("epsilon", 1e-5F),
                         .scale = op.input(1),
                         .bias = optional_input(op, 2),
                         .statistics_type = op.type("stash_type", DataType::kFloat32)});
}

Outputs lower_layer_normalization(Call& op) {
  const auto [y, mean, inverse_deviation] = normalize_input_rows(op, true);
  return std::vector{y, mean, inverse_deviation};
}

Outputs lower_rms_normalization(Call& op) {
  const auto [y, mean, inverse_deviation] = normalize_input_rows(op, false);
  return std::vector{y, inverse_deviation};
}

Outputs lower_batch_normalization(Call& op) {
  const Value& x = op.input(0);
  op.require(x.rank() >= 1, "the input is a scalar");
  // Version 7 may have parameters for each position as well as each channel. A list has one channel.
  const int end = op.flag("spatial", true) ? std::min(x.rank(), 2) : x.rank();
  const auto per_channel = [&](const Index& i, const Dim& of_list) {
    return x.rank() == 1 ? Index{of_list} : slice(i, 1, end);
  };
  const Shape channels = per_channel(x.shape, 1);
  for (size_t input = 1; input < 5; ++input) {
    const Shape& shape = op.input(input).shape;
    op.require(shape.size() == channels.size(), "input {} must have rank {}", input, channels.size());
    for (size_t axis = 0; axis < shape.size(); ++axis) op.unify(shape[axis], channels[axis], "the channel counts");
  }

  const DataType real = evaluated_as(x.type);
  const auto as_real = [&](const Value& value, const Index& i) { return cast(value(i), real); };
  Value mean = op.input(3);
  Value variance = op.input(4);
  std::vector<Value> running;
  if (op.flag("training_mode")) {
    std::vector<int> others = ir::iota(x.rank());
    std::erase(others, 1);
    NodeBuilder node(op);
    const Index i = node.loop_over(x.shape, others);
    const Moments batch = moments(node, x(i));
    mean = node.store(real, per_channel(i, 0), batch.mean);
    variance = node.store(real, per_channel(i, 0), batch.variance);
    const double momentum = op.real("momentum", 0.9F);
    for (const auto& [before, now] : {std::pair(op.input(3), mean), std::pair(op.input(4), variance)}) {
      running.push_back(op.map(before.type, channels, [&](const Index& c) {
        return as_real(before, c) * momentum + now(c) * (1 - momentum);
      }));
    }
  }

  const Value gain = op.map(real, channels, [&](const Index& c) {
    return as_real(op.input(1), c) / sqrt(as_real(variance, c) + op.real("epsilon", 1e-5F));
  });
  const Value y = op.map(x.type, x.shape, [&](const Index& i) {
    const Index c = per_channel(i, 0);
    return (x(i) - as_real(mean, c)) * gain(c) + as_real(op.input(2), c);
  });
  return ir::join({y}, running);
}

std::optional<std::string> old_training_form(const Node& node) {
  const bool has_statistics =
      std::any_of(node.outputs.begin() + 1, node.outputs.end(), [](const auto& name) { return !name.empty(); });
  if (node.version >= 14 || !has_statistics) return std::nullopt;
  return "before version 14, ONNX does not define the training outputs";
}

// Normalises each group of an image's channels. Instance normalisation has a group for each channel.
Value normalize_groups(Call& op, const Dim& groups, bool scales_groups) {
  const Value& x = op.input(0);
  const Dim group_size = groups == x.shape[1] ? 1 : divide_evenly(op, x.shape[1], groups, "the number of channels");
  for (const size_t input : {1, 2}) {
    op.require(op.input(input).rank() == 1, "input {} must have rank 1", input);
    op.unify(op.input(input).shape[0], scales_groups ? groups : x.shape[1], "the channel counts");
  }
  NodeBuilder node(op);
  const Dim image = node.keep(x.shape[0]);
  const Dim group = node.keep(groups);
  const Dim channel = group * group_size + node.reduce(group_size);
  const Index i = join({image, channel}, node.reduce(slice(x.shape, 2)));
  const auto [mean, variance] = moments(node, x(i));
  const Index scaled{scales_groups ? group : channel};
  const Expr gain = op.input(1)(scaled) / sqrt(variance + op.real("epsilon", 1e-5F));
  return node.store(x.type, x.shape, i, (x(i) - mean) * gain + op.input(2)(scaled));
}

Outputs lower_instance_normalization(Call& op) {
  op.require(op.input(0).rank() >= 2, "the input must have rank 2 or more");
  return normalize_groups(op, op.input(0).shape[1], false);
}

Outputs lower_group_normalization(Call& op) {
  const int64_t groups = count_attribute(op, "num_groups");
  op.require(op.input(0).rank() >= 2, "the input must have rank 2 or more");
  return normalize_groups(op, groups, op.version() < 21);
}

}  // namespace

std::vector<int> axes_from(int first, int rank) { return ir::slice(ir::iota(rank), first); }

std::vector<int> softmax_axes(const Call& op) {
  const int rank = op.input(0).rank();
  const int axis = op.axis(op.integer("axis", op.version() < 13 ? 1 : -1), rank);
  return op.version() < 13 ? axes_from(axis, rank) : std::vector{axis};
}

Value softmax(Call& op, const Value& x, const std::vector<int>& axes) {
  NodeBuilder node(op);
  const Index i = node.loop_over(x.shape, axes);
  const Expr element = x(i);
  const Expr shifted = element - node.combine(Op::kMax, element);
  const Expr total = node.sum(exp(shifted));
  return node.store(x.type, i, exp(shifted) / total);
}

// The 1 that the largest element adds is kept out of the sum, where it would swamp the tiny loss of a confident guess.
std::function<Expr(const Expr&)> log_softmax(NodeBuilder& node, const Expr& x) {
  const Expr largest = node.combine(Op::kMax, x);
  const Expr is_largest = equal(x - largest, 0);
  const Expr smaller = node.sum(where(is_largest, 0, exp(x - largest)));
  const Expr rest = smaller + (node.sum(cast(is_largest, x.type())) - 1);
  return [=, log_total = log_one_plus(rest)](const Expr& element) { return element - largest - log_total; };
}

// In two passes: the mean of squares minus the squared mean would cancel.
Moments moments(NodeBuilder& node, const Expr& x) {
  const Expr count = node.count(x.type());
  const Expr mean = node.sum(x) / count;
  return {mean, node.sum((x - mean) * (x - mean)) / count};
}

Normalized normalize_rows(Call& op, const Value& x, const LayerNorm& norm) {
  NodeBuilder node(op);
  const Index i = node.loop_over(x.shape, axes_from(norm.axis, x.rank()));
  const Expr element = x(i);
  const auto [mean, variance] =
      norm.centres ? moments(node, element) : Moments{0, node.sum(element * element) / node.count(element.type())};
  const Expr inverse_deviation = 1 / sqrt(variance + norm.epsilon);

  const Expr scale = op.broadcast_to(norm.scale, x.shape)(i);
  Expr y = cast((element - mean) * inverse_deviation, scale.type()) * scale;
  if (norm.bias) y = y + op.broadcast_to(*norm.bias, x.shape)(i);
  const Index row = join(slice(i, 0, norm.axis), Index(x.rank() - norm.axis));
  return {node.store(norm.scale.type, i, y), node.store(norm.statistics_type, row, mean),
          node.store(norm.statistics_type, row, inverse_deviation)};
}

Operators normalization_operators() {
  return {
      {"BatchNormalization", 7, kFloats, lower_batch_normalization, old_training_form},
      {"GroupNormalization", 18, kFloats, lower_group_normalization},
      {"InstanceNormalization", 6, kFloats, lower_instance_normalization},
      {"LayerNormalization", 1, kFloats, lower_layer_normalization},
      {"LogSoftmax", 1, kFloats, lower_log_softmax},
      {"RMSNormalization", 23, kFloats, lower_rms_normalization},
      {"SimplifiedLayerNormalization", 1, kFloats, lower_rms_normalization},
      {"Softmax", 1, kFloats, lower_softmax},
  };
}

}  // namespace pumice::ops
