// A shader may divide 49 by 49 and get 0.99999994, and its roots and logarithms are as loose. That is harmless until
// the result is compared or cut to a whole number, so only such values pay for being correctly rounded. So do outputs,
// since what reads them is out of sight.
#include "passes/passes.h"

namespace pumice::passes {

using namespace ir;

void make_functions_exact(Graph& graph, const Uses& uses) {
  Rewriter exact([](const Expr& part) -> std::optional<Expr> {
    if (part.op() == Op::kLog) return ir::apply(Op::kExactLog, part.operands());
    if (part.type() != DataType::kFloat32) return std::nullopt;
    switch (part.op()) {
      case Op::kDiv: return ir::apply(Op::kExactDiv, part.operands());
      case Op::kSqrt: return ir::apply(Op::kExactSqrt, part.operands());
      default: return std::nullopt;
    }
  });
  for (Node& node : graph.nodes) {
    const Use& use = uses.of_tensor[node.output];
    const auto* reduce = node.as<Reduce>();
    if (use.compared || (use.output && !(reduce && reduce->spreads)) || is_discontinuous(node)) node.rewrite(exact);
  }
}

}  // namespace pumice::passes
