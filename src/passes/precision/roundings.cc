// Arithmetic is in fp32, so a float16 or bfloat16 tensor is rounded when it is stored, and not when it is fused into a
// reader. That is a gain in accuracy as long as all who see the value see the same. Where some might not, as when a
// top-k threshold is compared with the scores that it came from, the rounding becomes part of the formula.
#include <algorithm>
#include <ranges>

#include "ir/selection.h"
#include "passes/passes.h"

namespace pumice::passes {

using namespace ir;

namespace {

// Whether the node's result may be of another magnitude than its inputs, as when a softmax divides by its sum.
bool changes_scale(const Node& node) {
  return is_matrix_product(node) || std::ranges::any_of(parts_of(node.expressions()), [](const Expr& part) {
           return part.op() == Op::kDiv || part.op() == Op::kSqrt || part.op() == Op::kPow || part.op() == Op::kLog;
         });
}

// For each tensor, how many of its readers lead to a comparison with no change of magnitude on the way.
std::vector<int> count_comparing_readers(const Graph& graph, const Uses& uses) {
  std::vector<int> counts(graph.tensors.size());
  for (const Node& node : std::views::reverse(graph.nodes)) {
    const std::vector<TensorId> inputs = node.inputs();
    if (std::ranges::none_of(inputs, [&](TensorId id) { return uses.of_tensor[id].compared; })) continue;
    if (!is_discontinuous(node) && (counts[node.output] == 0 || changes_scale(node))) continue;
    for (const TensorId id : inputs) ++counts[id];
  }
  return counts;
}

}  // namespace

void keep_roundings(Graph& graph, const Uses& uses) {
  const std::vector<int> comparing_readers = count_comparing_readers(graph, uses);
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

    // A statistic might overflow, so all of its readers see it unrounded. That will not do if one of them would keep a
    // rounded copy, or if it may be compared with a rounded value that was made from it.
    const bool meets_rounded_self = (must_agree && has_narrow_copy[id]) || comparing_readers[id] > 1;
    const bool stays_wide = uses.is_statistic[id] && is_free && !meets_rounded_self;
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
