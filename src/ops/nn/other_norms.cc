// The normalisations that have no learned parameters: LRN, LpNormalization and MeanVarianceNormalization.
#include "ops/lowering/checks.h"
#include "ops/lowering/node_builder.h"
#include "ops/lowering/operator.h"
#include "ops/lowering/scalar_functions.h"
#include "ops/nn/moments.h"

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

// The row is first divided by its largest magnitude, so that no square overflows or underflows. Zeros stay zeros.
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

}  // namespace

Operators other_norms_operators() {
  return {
      {"LpNormalization", 1, kFloats, Signature(1, 1, "axis p"), lower_lp_normalization},
      {"LRN", 1, kFloats, Signature(1, 1, "alpha beta bias size"), lower_lrn},
      {"MeanVarianceNormalization", 1, kFloats, Signature(1, 1, "across_channels axes normalize_variance"),
       lower_mean_variance_normalization},
  };
}

}  // namespace pumice::ops
