// Classification losses. The classes are on axis 1, and a sample is an index into all the other axes.
#include "ops/lowering/checks.h"
#include "ops/lowering/node_builder.h"
#include "ops/lowering/operator.h"
#include "ops/nn/softmax.h"

namespace pumice::ops {
namespace {

Index without_class(Index index) {
  index.erase(index.begin() + 1);
  return index;
}

void check_shapes(Call& op) {
  const Value& x = op.input(0);
  op.require(x.rank() >= 2, "the input must have rank 2 or more");
  require_shape(op, op.input(1), without_class(x.shape), "the targets");
  if (op.has_input(2)) require_shape(op, op.input(2), {x.shape[1]}, "the weights");
  require_elements(op, x, op.input(1).shape, "the list of classes");
}

struct Target {
  Expr is_ignored;
  Index index;  // Of the target class's score in the input.
};

Target target_of(const Call& op, const Index& sample) {
  const Expr label = cast(op.input(1)(sample), DataType::kInt64);
  const auto ignored = op.find<int64_t>("ignore_index");
  Target target{ignored ? equal(label, Expr::size(*ignored)) : ir::truth(false), sample};
  target.index.insert(target.index.begin() + 1,
                      checked_index(where(target.is_ignored, 0, label), op.input(0).shape[1], op.site()));
  return target;
}

// Applies the class weights, ignore_index and the reduction. `log_likelihood` gives that of a sample's target class.
Value weigh_and_reduce(Call& op, const Formula& log_likelihood) {
  const std::string reduction = op.text("reduction", "mean");
  op.require(reduction == "none" || reduction == "sum" || reduction == "mean", "reduction '{}' is unknown", reduction);
  const DataType type = op.input(0).type;
  const Shape& samples = op.input(1).shape;
  const auto weighted = [&](const Index& sample, const Expr& value) {
    const Target target = target_of(op, sample);
    return where(target.is_ignored, 0, op.has_input(2) ? value * op.input(2)({target.index[1]}) : value);
  };
  const Formula loss = [&](const Index& sample) { return weighted(sample, -log_likelihood(sample)); };
  if (reduction == "none") return op.map(type, samples, loss);

  NodeBuilder node(op);
  const Index sample = node.reduce(samples);
  const Expr total = node.sum(loss(sample));
  if (reduction == "sum") return node.store(type, {}, total);
  const Expr weight = weighted(sample, cast(1, total.type()));
  // The unweighted mean of no samples is 0, as it is for ReduceMean.
  return node.store(type, {},
                    total / (weight.is_constant(1) ? maximum(node.count(total.type()), 1) : node.sum(weight)));
}

Outputs lower_negative_log_likelihood(Call& op) {
  check_shapes(op);
  return weigh_and_reduce(op, [&](const Index& sample) { return op.input(0)(target_of(op, sample).index); });
}

// The loss needs only the log-probability of each sample's target class. The node that stores those of all classes is
// dead code unless the model uses the second output.
Outputs lower_softmax_cross_entropy(Call& op) {
  check_shapes(op);
  const Value& x = op.input(0);
  NodeBuilder node(op);
  const Index i = node.loop_over(x.shape, {1});
  const auto log_probability = log_softmax(node, x(i));
  const Index sample = without_class(i);
  const Value own = node.store(evaluated_as(x.type), sample, log_probability(x(target_of(op, sample).index)));
  return std::vector{weigh_and_reduce(op, own), node.store(x.type, i, log_probability(x(i)))};
}

}  // namespace

Operators loss_operators() {
  return {
      {"NegativeLogLikelihoodLoss", 12, kFloats, Signature(3, 1, "ignore_index reduction"),
       lower_negative_log_likelihood},
      {"SoftmaxCrossEntropyLoss", 12, kFloats, Signature(3, 2, "ignore_index reduction"), lower_softmax_cross_entropy},
  };
}

}  // namespace pumice::ops
