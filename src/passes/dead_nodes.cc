#include <ranges>

#include "passes/passes.h"

namespace pumice::passes {

void remove_dead_nodes(ir::Graph& graph) {
  std::vector<bool> needed(graph.tensors.size());
  for (const ir::Node& node : std::views::reverse(graph.nodes)) {
    if (graph.tensors[node.output].role == ir::Role::kOutput) needed[node.output] = true;
    if (!needed[node.output]) continue;
    for (const ir::TensorId input : node.inputs()) needed[input] = true;
  }
  std::erase_if(graph.nodes, [&](const ir::Node& node) { return !needed[node.output]; });
}

}  // namespace pumice::passes
