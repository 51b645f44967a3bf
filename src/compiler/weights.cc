#include "compiler/weights.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

namespace pumice::compiler {
namespace {

using program::WeightId;

// Bounds the memory that sources take on the device beside their packed copies.
constexpr int64_t kBatchBytes = int64_t{24} << 20;

// The constant and folded tensors that nodes read in every run. Some may be listed more than once.
std::vector<ir::TensorId> read_by_runs(const ir::Graph& graph) {
  const auto is_known = [&](ir::TensorId id) { return graph.tensors[id].is_known(); };
  std::vector<ir::TensorId> ids;
  for (const ir::Node& node : graph.nodes) {
    if (!is_known(node.output)) std::ranges::copy_if(node.inputs(), std::back_inserter(ids), is_known);
  }
  return ids;
}

}  // namespace

void add_weights(CompiledStage& stage) {
  ir::Graph& graph = stage.graph;
  const std::vector<int> producers = graph.producers();
  const std::vector<std::vector<int>> consumers = graph.consumers();

  // One tensor stands for each weight. The list grows as the loop finds sources.
  std::vector<ir::TensorId> tensors;
  std::unordered_map<Digest, WeightId> by_identity;
  const auto weight_of = [&](ir::TensorId id) {
    const auto [found, is_new] = by_identity.try_emplace(graph.tensors[id].identity, tensors.size());
    if (is_new) tensors.push_back(id);
    stage.places[id] = static_cast<int>(found->second);
    return found->second;
  };
  std::ranges::for_each(read_by_runs(graph), weight_of);
  while (stage.program.weights.size() < tensors.size()) {
    const ir::TensorId id = tensors[stage.program.weights.size()];
    const ir::Tensor& tensor = graph.tensors[id];
    program::Weight weight{
        .identity = tensor.identity,
        .bytes = tensor.bytes().offset(),
        .label = fmt::format("weights for {}", fmt::join(graph.nodes[consumers[id].front()].origins, ", "))};
    if (tensor.role == ir::Role::kFolded) {
      weight.node = producers[id];
      std::ranges::transform(graph.nodes[producers[id]].inputs(), std::back_inserter(weight.sources), weight_of);
    }
    stage.program.weights.push_back(std::move(weight));
    stage.constants.push_back(tensor.contents);
  }
  for (ir::Tensor& tensor : graph.tensors) tensor.contents.reset();
}

std::vector<WeightBatch> batch_weights(const CompiledStage& stage) {
  const std::vector<program::Weight>& weights = stage.program.weights;
  std::vector<WeightId> wanted;
  for (const ir::TensorId id : read_by_runs(stage.graph)) wanted.push_back(stage.places[id]);
  // The largest go first, while there is the most room for their sources.
  std::ranges::stable_sort(wanted, std::greater(), [&](WeightId id) { return weights[id].bytes; });

  std::vector<WeightBatch> batches;
  std::vector<bool> is_kept(weights.size());
  std::unordered_set<WeightId> in_batch;
  int64_t bytes = 0;
  for (const WeightId id : wanted) {
    if (is_kept[id]) continue;
    if (batches.empty() || bytes >= kBatchBytes) {
      batches.emplace_back();
      in_batch.clear();
      bytes = 0;
    }
    for (std::vector pending{id}; !pending.empty();) {
      const WeightId next = pending.back();
      pending.pop_back();
      if (is_kept[next] || !in_batch.insert(next).second) continue;
      const program::Weight& weight = weights[next];
      bytes += weight.bytes;
      if (weight.node) batches.back().nodes.push_back(*weight.node);
      pending.insert(pending.end(), weight.sources.begin(), weight.sources.end());
    }
    batches.back().kept.push_back(id);
    is_kept[id] = true;
  }
  return batches;
}

}  // namespace pumice::compiler
