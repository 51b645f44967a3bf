// Arithmetic is in fp32, so a float16 or bfloat16 tensor is rounded when it is stored, and not when it is fused into a
// reader. That is a gain in accuracy as long as all who see the value see the same. Where some might not, as when a
// top-k threshold is compared with the scores that it came from, the rounding becomes part of the formula.
#include <ranges>

#include "ir/selection.h"
#include "passes/passes.h"

namespace pumice::passes {

using namespace ir;

void keep_roundings(Graph& graph, const Uses& uses) {
  const std::vector<std::vector<int>> consumers = graph.consumers();
  std::vector<bool> has_shared_copy(graph.tensors.size());
  std::vector<bool> has_narrow_copy(graph.tensors.size());
  for (Node& node : std::views::reverse(graph.nodes)) {
    const TensorId id = node.output;
    Tensor& tensor = graph.tensors[id];
    if (tensor.type != DataType::kFloat16 && tensor.type != DataType::kBfloat16) continue;
    const bool is_free = tensor.role == Role::kIntermediate && !tensor.in_place;
    const size_t readers = consumers[id].size() + (is_free ? 0 : 1);
    const bool must_agree = readers > 1 || has_shared_copy[id] || uses.of_tensor[id].compared;

    // A statistic might overflow, so all of its readers see it unrounded, unless one would keep a rounded copy.
    const bool stays_wide = uses.is_statistic[id] && is_free && !(must_agree && has_narrow_copy[id]);
    if (stays_wide) tensor.storage = DataType::kFloat32;
    if (is_copy(graph, node)) {
      for (const Expr& source : loads_in(candidates_of(node.value, node))) {
        if (must_agree) has_shared_copy[source.id()] = true;
        if (!stays_wide) has_narrow_copy[source.id()] = true;
      }
    } else if (must_agree && !stays_wide && !tensor.in_place) {
      node.value = cast(node.value, tensor.type);
    }
  }
}

void round_at_stores(Graph& graph, const DeviceProfile& profile) {
  if (!profile.rounds_half_to_even) return;
  for (Node& node : graph.nodes) {
    if (node.value.op() == Op::kRoundHalf && graph.tensors[node.output].storage == DataType::kFloat16)
      node.value = Expr(node.value.operands()[0]);
  }
}

}  // namespace pumice::passes
