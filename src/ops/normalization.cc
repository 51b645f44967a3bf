// Operators that scale each element by statistics of its row or channel.
#include <algorithm>

#include "ops/node_builder.h"
#include "ops/registry.h"

namespace pumice::ops {
namespace {

std::vector<int> axes_from(int first, int rank) { return ir::slice(ir::iota(rank), first); }

struct Moments {
  Expr mean;
  Expr variance;
};

// In two passes: the mean of squares minus the squared mean would cancel.
Moments moments(NodeBuilder& node, const Expr& x) {
  const Expr count = node.count(x.type());
  const Expr mean = node.sum(x) / count;
  return {mean, node.sum((x - mean) * (x - mean)) / count};
}

Lowering softmax(bool logarithm) {
  return [=](Call& op) {
    const Value& x = op.input(0);
    // Before version 13 the axis splits the tensor into a matrix.
    const int axis = op.axis(op.integer("axis", op.version() < 13 ? 1 : -1), x.rank());
    NodeBuilder node(op);
    const Index i = node.loop_over(x.shape, op.version() < 13 ? axes_from(axis, x.rank()) : std::vector{axis});
    const Expr element = x(i);
    const Expr shifted = element - node.combine(Op::kMax, element);
    const Expr total = node.sum(exp(shifted));
    return node.store(x.type, i, logarithm ? shifted - log(total) : exp(shifted) / total);
  };
}

Outputs lower_layer_normalization(Call& op) {
  const Value& x = op.input(0);
  const int axis = op.axis(op.integer("axis", -1), x.rank());
  NodeBuilder node(op);
  const Index i = node.loop_over(x.shape, axes_from(axis, x.rank()));
  const Expr element = x(i);
  const auto [mean, variance] = moments(node, element);
  const Expr inverse_deviation = 1 / sqrt(variance + op.real("epsilon", 1e-5F));

  Expr y = (element - mean) * inverse_deviation * op.broadcast_to(op.input(1), x.shape)(i);
  if (op.has_input(2)) y = y + op.broadcast_to(op.input(2), x.shape)(i);
  std::vector<Value> outputs{node.store(x.type, i, y)};
  if (op.node().outputs.size() > 1) {
    const Index row = join(slice(i, 0, axis), Index(x.rank() - axis));
    outputs.push_back(node.store(DataType::kFloat32, row, mean));
    outputs.push_back(node.store(DataType::kFloat32, row, inverse_deviation));
  }
  return outputs;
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
  const Dim group_size = groups == x.shape[1] ? 1 : floor_div(x.shape[1], groups);
  op.require(op.equals(group_size * groups, x.shape[1]), "the channels do not divide into {} groups",
             op.value_of(groups));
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
  const int64_t groups = op.get<int64_t>("num_groups");
  op.require(op.input(0).rank() >= 2, "the input must have rank 2 or more");
  op.require(groups > 0 && groups <= INT32_MAX, "num_groups is {}", groups);
  return normalize_groups(op, groups, op.version() < 21);
}

Outputs lower_rms_normalization(Call& op) {
  const Value& x = op.input(0);
  const Value& scale = op.input(1);
  NodeBuilder node(op);
  const Index i = node.loop_over(x.shape, axes_from(op.axis(op.integer("axis", -1), x.rank()), x.rank()));
  const Expr mean_square = node.sum(x(i) * x(i)) / node.count(x(i).type());
  const Expr normalized = x(i) * (1 / sqrt(mean_square + op.real("epsilon", 1e-5F)));
  return node.store(scale.type, i, cast(normalized, evaluated_as(scale.type)) * op.broadcast_to(scale, x.shape)(i));
}

}  // namespace

Operators normalization_operators() {
  return {
      {"BatchNormalization", 7, kReals, lower_batch_normalization, old_training_form},
      {"GroupNormalization", 18, kReals, lower_group_normalization},
      {"InstanceNormalization", 6, kReals, lower_instance_normalization},
      {"LayerNormalization", 1, kReals, lower_layer_normalization},
      {"LogSoftmax", 1, kFloats, softmax(true)},
      {"RMSNormalization", 23, kReals, lower_rms_normalization},
      {"Softmax", 1, kFloats, softmax(false)},
  };
}

}  // namespace pumice::ops
