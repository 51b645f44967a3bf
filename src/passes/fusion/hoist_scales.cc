// Exporters scale attention's queries and keys before their product. Scaling the product instead leaves both
// operands plain loads. Other products keep their scales where the model has them, which may be against overflow.
#include <cmath>

#include "ir/rewrite.h"
#include "passes/analysis.h"
#include "passes/passes.h"

namespace pumice::passes {

using namespace ir;

namespace {

// A larger factor may be there to bring its operand into fp16's range.
constexpr double kLargestFactor = 256;

bool is_modest(const Expr& factor) {
  const auto value = factor.constant();
  return value && std::abs(value->real) <= kLargestFactor && std::abs(value->real) >= 1 / kLargestFactor;
}

bool is_scaled_load(const Expr& value) {
  return (value.op() == Op::kMul || value.op() == Op::kDiv) && value.operands()[0].op() == Op::kLoad &&
         is_modest(value.operands()[1]);
}

// Raw input, such as 16-bit samples, may fit fp16 only once it is scaled down.
bool shrinks_an_input(const Graph& graph, const Expr& scaled) {
  const Tensor& tensor = graph.tensors[scaled.operands()[0].id()];
  const double factor = std::abs(scaled.operands()[1].constant()->real);
  return tensor.role == Role::kInput && tensor.type != DataType::kFloat16 &&
         (scaled.op() == Op::kMul ? factor < 1 : factor > 1);
}

}  // namespace

void hoist_scales(Graph& graph, const Uses& uses) {
  const std::vector<int> producers = graph.producers();
  const std::vector<std::vector<int>> consumers = graph.consumers();
  for (Node& node : graph.nodes) {
    auto* contract = node.as<Contract>();
    if (!contract || !is_float(contract->lhs.type()) || !uses.of_tensor[node.output].exponent) continue;
    for (Expr* operand : {&contract->lhs, &contract->rhs}) {
      if (operand->op() != Op::kLoad || producers[operand->id()] < 0 || consumers[operand->id()].size() != 1) continue;
      const Node& source = graph.nodes[producers[operand->id()]];
      if (!source.is_formula() || must_be_stored(graph, source) || !is_scaled_load(source.value) ||
          shrinks_an_input(graph, source.value))
        continue;
      const Expr scaled = source.value_at(operand->dims());
      const Expr sum = Expr::result(0, scaled.type());
      *operand = scaled.operands()[0];
      node.value = replace(node.value, sum, ir::apply(scaled.op(), {sum, scaled.operands()[1]}));
      node.absorb_origins(source);
    }
  }
  remove_dead_nodes(graph);
}

}  // namespace pumice::passes
