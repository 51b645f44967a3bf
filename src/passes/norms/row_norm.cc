#include "passes/norms/row_norm.h"

#include <algorithm>

#include "ir/loops.h"
#include "ir/rewrite.h"

namespace pumice::passes {

using namespace ir;

bool is_row_norm(const Node& node) {
  const auto* reduce = node.as<Reduce>();
  const auto is_sum = [](const Reduction& reduction) { return reduction.combine == Op::kAdd; };
  return reduce && reduce->spreads && node.loop < 0 && node.updated < 0 && node.stores_at_variables() &&
         without_constants(node.reduced).size() == 1 && std::ranges::all_of(reduce->reductions, is_sum);
}

std::optional<Node> over_loops_of(Node norm, const Node& product) {
  const Expr& lhs = product.as<Contract>()->lhs;
  if (lhs.op() != Op::kLoad || lhs.id() != norm.output) return std::nullopt;
  const Dim k = GemmLoops::of(product).k;
  const Dim along = without_constants(norm.reduced)[0];
  for (size_t axis = 0; axis < lhs.dims().size(); ++axis) {
    if (norm.position[axis] == along ? lhs.dims()[axis] != k : lhs.dims()[axis].depends_on(k)) return std::nullopt;
  }
  if (extent_of(along) != extent_of(k)) return std::nullopt;
  Rewriter to_product(norm.position, lhs.dims());
  norm.rewrite(to_product);
  return norm;
}

}  // namespace pumice::passes
