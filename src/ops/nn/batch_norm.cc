// BatchNormalization, with stored statistics or, in training mode, with those of the batch.
#include <algorithm>

#include "ops/lowering/node_builder.h"
#include "ops/lowering/operator.h"
#include "ops/nn/moments.h"

namespace pumice::ops {
namespace {

Outputs lower_batch_normalization(Call& op) {
  const Value& x = op.input(0);
  op.require(x.rank() >= 1, "the input is a scalar");
  // With spatial=0, which only version 7 has, the parameters are for each position as well as each channel. An input of
  // rank 1 has a single channel.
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

std::optional<std::string> old_training_form(const Candidate& candidate) {
  const Node& node = candidate.node;
  const bool has_statistics =
      std::any_of(node.outputs.begin() + 1, node.outputs.end(), [](const auto& name) { return !name.empty(); });
  if (node.version >= 14 || !has_statistics) return std::nullopt;
  return "before version 14, ONNX does not define the training outputs";
}

}  // namespace

Operators batch_norm_operators() {
  return {
      {"BatchNormalization", 7, kFloats, Signature(5, 5, "epsilon momentum spatial training_mode"),
       lower_batch_normalization, old_training_form},
  };
}

}  // namespace pumice::ops
