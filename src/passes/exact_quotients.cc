// A shader may divide 49 by 49 and get 0.99999994. That is harmless until the quotient is rounded to a whole number or
// tested for equality, so only those divisions pay for being exact.
#include <ranges>

#include "passes/passes.h"

namespace pumice::passes {

using namespace ir;

namespace {

bool is_discontinuous(const Expr& expr) {
  const Op op = expr.op();
  const bool jumps = op == Op::kFloor || op == Op::kCeil || op == Op::kRound || op == Op::kEqual ||
                     (op == Op::kCast && is_integer(expr.type()));
  return jumps && expr.operands()[0].type() == DataType::kFloat32;
}

}  // namespace

void make_quotients_exact(Graph& graph) {
  std::vector<bool> gets_rounded(graph.tensors.size());
  Rewriter exact([&](const Expr& part) -> std::optional<Expr> {
    if (part.op() == Op::kLoad) gets_rounded[part.id()] = true;
    if (part.op() != Op::kDiv || part.type() != DataType::kFloat32) return std::nullopt;
    return ir::apply(Op::kExactDiv, part.operands());
  });
  Rewriter where_rounded(
      [&](const Expr& part) { return is_discontinuous(part) ? std::optional(exact(part)) : std::nullopt; });

  for (Node& node : std::views::reverse(graph.nodes)) {
    node.rewrite(where_rounded);
    // A mean counts, but what is summed into it does not: the order of a sum already makes it inexact.
    const auto* reduce = node.as<Reduce>();
    if (gets_rounded[node.output] && (node.as<Map>() || (reduce && !reduce->spreads))) node.value = exact(node.value);
  }
}

}  // namespace pumice::passes
