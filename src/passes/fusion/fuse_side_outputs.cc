// A formula that reads one tensor, element by element, is computed where that tensor is stored, as a second result.
// That serves a tensor which has other readers too, and so allows no epilogue: a residual stream and the activation
// that leads into its next convolution, for one.
#include <algorithm>

#include "ir/rewrite.h"
#include "passes/analysis.h"
#include "passes/edits.h"
#include "passes/passes.h"

namespace pumice::passes {

using namespace ir;

namespace {

constexpr size_t kMostSideOutputs = 2;
// In nodes. A side output that is made long before it is needed holds its memory meanwhile.
constexpr int kFarthestReader = 16;

bool is_plain(const Tensor& tensor) {
  const auto is_half_or_float = [](DataType type) { return type == DataType::kFloat16 || type == DataType::kFloat32; };
  return !tensor.in_place && !tensor.is_known() && is_half_or_float(tensor.type) && is_half_or_float(tensor.storage);
}

// The one tensor that a formula reads beside weights, if it reads only its own element of that.
std::optional<TensorId> only_source_of(const Graph& graph, const Node& formula) {
  std::vector<Expr> loads = formula.loads();
  const auto is_direct = [](const Expr& load) {
    return std::ranges::none_of(load.dims(), [](const Dim& at) { return at.dependence().device; });
  };
  if (!std::ranges::all_of(loads, is_direct)) return std::nullopt;
  std::erase_if(loads, [&](const Expr& load) { return graph.tensors[load.id()].is_known(); });
  if (loads.size() != 1 || loads[0].dims() != formula.position) return std::nullopt;
  return loads[0].id();
}

bool may_store_beside(const Graph& graph, const Node& producer, const Node& formula) {
  const Tensor& first = graph.tensors[producer.output];
  const Tensor& second = graph.tensors[formula.output];
  if (graph.saturates && !first.narrowings.empty()) return false;  // Only the store clamps what would overflow.
  const bool is_scatter = producer.as<Map>() && !producer.is_formula();
  return is_plain(first) && is_plain(second) && first.shape == second.shape && first.axis_order == second.axis_order &&
         !is_scatter && producer.loop < 0 && formula.loop < 0 && producer.side_outputs.size() < kMostSideOutputs &&
         size_of({producer.value, formula.value}) <= kMaxExpressionSize;
}

}  // namespace

void fuse_side_outputs(Graph& graph) {
  put_folded_nodes_first(graph);  // The formula's weights are then ready wherever it moves.
  const std::vector<int> producers = graph.producers();
  std::vector<bool> has_moved(graph.tensors.size());
  for (int place = 0; place < std::ssize(graph.nodes); ++place) {
    const Node& formula = graph.nodes[place];
    const auto source = formula.is_formula() ? only_source_of(graph, formula) : std::nullopt;
    if (!source || producers[*source] < 0 || has_moved[*source] || place - producers[*source] > kFarthestReader)
      continue;
    Node& producer = graph.nodes[producers[*source]];
    if (!may_store_beside(graph, producer, formula)) continue;
    producer.side_outputs.push_back({formula.output, formula.value});
    Node named{.origins = formula.origins};
    named.absorb_origins(producer);
    producer.origins = std::move(named.origins);
    has_moved[formula.output] = true;
  }
  std::erase_if(graph.nodes, [&](const Node& node) { return has_moved[node.output]; });
}

}  // namespace pumice::passes
