#include "passes/edits.h"
#include "passes/passes.h"

namespace pumice::passes {

void flatten_contractions(ir::Graph& graph) {
  for (ir::Node& node : graph.nodes) {
    const auto* contract = node.as<ir::Contract>();
    if (!contract) continue;
    ir::Index batch;
    ir::Index rows;
    ir::Index columns;
    for (const ir::Dim& variable : node.kept) {
      (!contract->rhs.depends_on(variable)  ? rows
       : contract->lhs.depends_on(variable) ? batch
                                            : columns)
          .push_back(variable);
    }
    merge_loops(node, {batch, rows, columns}, {node.reduced});
  }
}

}  // namespace pumice::passes
