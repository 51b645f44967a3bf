#include "passes/edits.h"
#include "passes/passes.h"
#include "passes/quantized/int8_words.h"

namespace pumice::passes {

void flatten_contractions(ir::Graph& graph) {
  for (ir::Node& node : graph.nodes) {
    const auto* contract = node.as<ir::Contract>();
    if (!contract) continue;
    ir::Index batch;
    ir::Index m;
    ir::Index n;
    for (const ir::Dim& variable : node.kept) {
      (!contract->rhs.depends_on(variable) ? m : contract->lhs.depends_on(variable) ? batch : n).push_back(variable);
    }
    if (!contract->groups) merge_loops(node, {batch, m, n}, {node.reduced});
    if (contract->lhs.type() == ir::DataType::kInt8) group_int8s(graph, node);
  }
  graph.phase = ir::Phase::kFlattened;
}

}  // namespace pumice::passes
