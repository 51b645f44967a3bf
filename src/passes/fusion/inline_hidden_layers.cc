// The first layer of a small perceptron, such as that of squeeze-and-excite, moves into the GEMV of its second. Each
// workgroup then computes the hidden layer for itself, which is quicker than waiting for a dispatch that does it once.
#include <algorithm>
#include <optional>

#include "base/numbers.h"
#include "ir/loops.h"
#include "ir/rewrite.h"
#include "kernels/gemm/gemv/hidden_layer.h"
#include "kernels/gemm/strategy.h"
#include "passes/analysis.h"
#include "passes/edits.h"
#include "passes/passes.h"

namespace pumice::passes {

using namespace ir;

namespace {

// Of fixed sizes, with a packed weight of floats or halves, and with nothing but an epilogue fused into it.
bool is_plain_layer(const Node& node) {
  const auto* contract = node.as<Contract>();
  return contract && contract->packed_rhs && !contract->packed_codes && is_float(contract->sum_type()) &&
         !contract->sums_rows && !contract->groups && !contract->has_prologue() && contract->condition.is_constant(1) &&
         node.loop < 0 && GemmLoops::of(node).batch == 0 && is_static(extents_of(join(node.kept, node.reduced))) &&
         std::ranges::count(parts_of({node.value}), Op::kShuffle, &Expr::op) == 0;
}

// Whether each compute unit reads the first layer's weights, for all of its workgroups, in less time than a dispatch.
bool gains(const Graph& graph, const Node& first, const Node& second, const DeviceProfile& profile) {
  constexpr int kWorkgroupColumns = 32;
  const auto [batch, rows, units, inputs] = GemmLoops::of(first).extents();
  const int64_t values = rows.offset() * units.offset();
  const int64_t bytes = values * inputs.offset() * byte_size(graph.tensors[first.as<Contract>()->rhs.id()].storage);
  const int64_t workgroups = pumice::ceil_div(GemmLoops::of(second).extents().n.offset(), kWorkgroupColumns);
  const Architecture& table = *profile.architecture;
  if (bytes == 0 || values > kernels::gemm::HiddenLayer::kMostValues || rows.offset() > table.gemm.max_gemv_rows ||
      static_cast<double>(bytes * pumice::ceil_div(workgroups, profile.compute_units)) >
          1e3 * table.unit.memory_bandwidth * table.dispatch_latency) {
    return false;
  }
  const auto strategy = kernels::gemm::choose_strategy(profile, kernels::gemm::Operands::of(second));
  return strategy->make_gemv({graph, second, profile}).max_rows >= rows.offset();
}

// `second` with `first` in its prologue, if the rows of its lhs are those that `first` stores.
std::optional<Node> with_hidden_layer(Graph& graph, const Node& first, Node second, const DeviceProfile& profile) {
  const GemmLoops from = GemmLoops::of(first);
  const GemmLoops to = GemmLoops::of(second);
  Contract& contract = *second.as<Contract>();
  const Tensor& hidden = graph.tensors[first.output];
  if (contract.lhs.op() != Op::kLoad || contract.lhs.id() != first.output || is_coded(hidden.type) ||
      std::ranges::count(loads_in({second.value}), first.output, &Expr::id) != 0 ||
      extents_of({from.m, from.n}) != extents_of({to.m, to.k})) {
    return std::nullopt;
  }
  const Dim input = fresh_variable(join(second.kept, second.reduced), extent_of(from.k));
  Rewriter moved({from.m, from.n, from.k}, {to.m, to.k, input});
  if (moved(hidden.offset_of(first.position)) != graph.offset_of(contract.lhs) || !gains(graph, first, second, profile))
    return std::nullopt;

  // The model's own halves are still rounded, where their store did that.
  const Expr value = moved(hidden.type == hidden.storage ? cast(first.value, hidden.type) : first.value);
  // A thread takes neighbours along a row of the weight, which the packed copy may have apart.
  const Contract& layer = *first.as<Contract>();
  const Shape shape = extents_of({from.n, from.k});
  const TensorId weight = add_folded(graph, first, shape, Rewriter({from.n, from.k}, variables_over(shape))(layer.rhs),
                                     graph.tensors[layer.rhs.id()].storage);
  contract.hidden_layer = {input, moved(layer.lhs), graph.load(weight, {to.k, input}), value};
  contract.lhs = Contract::hidden_unit();
  second.absorb_origins(first);
  return second;
}

}  // namespace

void inline_hidden_layers(Graph& graph, const DeviceProfile& profile) {
  const std::vector<std::vector<int>> consumers = graph.consumers();
  const size_t count = graph.nodes.size();
  for (size_t place = 0; place < count; ++place) {
    if (!is_plain_layer(graph.nodes[place])) continue;
    const Node first = graph.nodes[place];  // A copy, since adding a weight moves the nodes.
    const std::vector<int>& readers = consumers[first.output];
    if (readers.size() != 1 || must_be_stored(graph, first) || !is_plain_layer(graph.nodes[readers[0]])) continue;
    if (auto both = with_hidden_layer(graph, first, graph.nodes[readers[0]], profile))
      graph.nodes[readers[0]] = *std::move(both);
  }
  put_folded_nodes_first(graph);
  remove_dead_nodes(graph);
}

}  // namespace pumice::passes
