// Dead code elimination.
#include <algorithm>
#include <ranges>

#include "passes/passes.h"

namespace pumice::passes {

void remove_dead_nodes(ir::Graph& graph) {
  std::vector<bool> needed;
  needed.reserve(graph.tensors.size());
  for (const ir::Tensor& tensor : graph.tensors) needed.push_back(tensor.role == ir::Role::kOutput);

  int loop = -1;
  bool loop_is_needed = false;
  for (const ir::Node& node : std::views::reverse(graph.nodes)) {
    if (node.loop >= 0 && node.loop != loop) {
      loop = node.loop;
      loop_is_needed = std::ranges::any_of(
          graph.nodes, [&](const ir::Node& member) { return member.loop == loop && needed[member.output]; });
    }
    // The loop's next iteration may read what an update leaves, though no later node does.
    if (node.loop >= 0 && node.updated >= 0 && loop_is_needed) needed[node.output] = true;
    if (!needed[node.output]) continue;
    for (const ir::TensorId input : node.inputs()) needed[input] = true;
  }
  std::erase_if(graph.nodes, [&](const ir::Node& node) { return !needed[node.output]; });
}

}  // namespace pumice::passes
