// Normalisations that have no learned parameters.
#include "ops/checks.h"
#include "ops/functions.h"
#include "ops/normalization.h"
#include "ops/registry.h"

namespace pumice::ops {
namespace {

Outputs lower_lrn(Call& op) {
  const Value& x = op.input(0);
  op.require(x.rank() >= 2, "the input must have rank 2 or more");
  const int64_t size = count_attribute(op, "size");
  const Dim before = min((size - 1) / 2, x.shape[1]);
  const Dim after = min(size / 2, x.shape[1]);
  NodeBuilder node(op);
  const Index i = node.keep(x.shape);
  Index neighbour = i;
  neighbour[1] = i[1] - before + node.reduce(before + 1 + after);
  const Expr element = branch(within(neighbour[1], x.shape[1]), x(neighbour), 0);
  const double gain = op.real("alpha", 1e-4F) / static_cast<double>(size);
  const Expr energy = op.real("bias", 1) + gain * node.sum(element * element);
  return node.store(x.type, i, x(i) * ir::apply(Op::kPow, {energy, -op.real("beta", 0.75F)}));
}

// Scaled by the largest magnitude first, so that no square overflows or vanishes. A row of zeros stays so.
Outputs lower_lp_normalization(Call& op) {
  const Value& x = op.input(0);
  const int64_t p = op.integer("p", 2);
  op.require(p == 1 || p == 2, "p is {}, not 1 or 2", p);
  NodeBuilder node(op);
  const Index i = node.loop_over(x.shape, {op.axis(op.integer("axis", -1), x.rank())});
  const Expr largest = node.combine(Op::kMax, magnitude(x(i)));
  const Expr scaled = x(i) / where(less(0, largest) & less(largest, highest(x.type)), largest, 1);
  const Expr norm = p == 1 ? node.sum(magnitude(scaled)) : sqrt(node.sum(scaled * scaled));
  return node.store(x.type, i, where(equal(largest, 0), 0, scaled / norm));
}

std::vector<int> standardized_axes(const Call& op) {
  const int rank = op.input(0).rank();
  std::vector<int> all = ir::iota(rank);
  if (op.version() >= 9) {
    const auto axes = op.find<std::vector<int64_t>>("axes").value_or(std::vector<int64_t>{0, 2, 3});
    return axes.empty() ? all : op.axes(axes, rank);
  }
  if (!op.flag("across_channels")) std::erase(all, 1);
  return all;
}

Outputs lower_mean_variance_normalization(Call& op) {
  constexpr float kEpsilon = 1e-9F;
  const Value& x = op.input(0);
  NodeBuilder node(op);
  const Index i = node.loop_over(x.shape, standardized_axes(op));
  const auto [mean, variance] = moments(node, x(i));
  return node.store(x.type, i, (x(i) - mean) / (op.flag("normalize_variance", true) ? sqrt(variance) + kEpsilon : 1));
}

// The first of the largest wins, and a NaN before any, as in NumPy.
Outputs lower_hardmax(Call& op) {
  const Value& x = op.input(0);
  const std::vector<int> axes = softmax_axes(op);
  NodeBuilder node(op);
  const Index i = node.loop_over(x.shape, axes);
  const Expr place = Expr::size(flatten(select(i, axes), select(x.shape, axes)));
  const Expr wins = equal(x(i), node.combine(Op::kMax, x(i))) | is_nan(x(i));
  return node.store(x.type, i, equal(place, node.combine(Op::kMin, where(wins, place, highest(DataType::kInt64)))));
}

}  // namespace

Operators local_normalization_operators() {
  return {
      {"Hardmax", 1, kFloats, lower_hardmax},
      {"LRN", 1, kFloats, lower_lrn},
      {"LpNormalization", 1, kFloats, lower_lp_normalization},
      {"MeanVarianceNormalization", 1, kFloats, lower_mean_variance_normalization},
  };
}

}  // namespace pumice::ops
