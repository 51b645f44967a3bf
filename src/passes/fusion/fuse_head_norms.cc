// Many transformers normalise each head of their queries and keys before they rotate it (QK-norm; Henry et al.,
// arXiv:2010.04245). A rotation reads two elements of a head, so it is no ordinary epilogue. But the norm has the
// statistics of the whole head, and can work out both.
#include <algorithm>
#include <optional>

#include "ir/loops.h"
#include "ir/rewrite.h"
#include "passes/analysis.h"
#include "passes/edits.h"
#include "passes/passes.h"

namespace pumice::passes {

using namespace ir;

namespace {

constexpr int64_t kWidestHead = 512;

// The variable that runs along the rows, if the node is a norm of short ones.
std::optional<Dim> channel_of(const Graph& graph, const Node& node) {
  const auto* reduce = node.as<Reduce>();
  const Index along = without_constants(node.reduced);
  if (!reduce || !reduce->spreads || along.size() != 1 || node.loop >= 0 || must_be_stored(graph, node) ||
      std::ranges::any_of(node.inputs(), [&](TensorId id) { return graph.tensors[id].in_place; }))
    return std::nullopt;
  const auto width = extent_of(along[0]).constant();
  return width && *width <= kWidestHead && node.position.back() == along[0] ? std::optional(along[0]) : std::nullopt;
}

// Whether `place` depends only on the channel, and lies in its row. Ranges are too coarse to show that of a rotation.
bool stays_in_row(const Dim& place, const Dim& channel) {
  const int64_t width = extent_of(channel).offset();
  return std::ranges::all_of(iota(width), [&](int each) {
    const auto value = Rewriter({channel}, {each})(place).constant();
    return value && *value >= 0 && *value < width;
  });
}

std::optional<Node> with_reader(const Graph& graph, const Node& norm, const Dim& channel, const Node& reader) {
  const std::vector<Expr> loads = loads_of(reader, norm.output);
  const Tensor& normed = graph.tensors[norm.output];
  const auto* map = reader.as<Map>();
  // A bfloat16 is rounded by its store, which would be lost.
  if (!map || map->keeps_largest || loads.size() > 2 || (loads.size() == 1 && !map->condition) || is_coded(normed.type))
    return std::nullopt;
  const auto flat = [&](const Index& index) { return flatten(index, normed.shape); };

  // One of the loads must visit each element once. Its order ties the reader's loops to the norm's.
  std::optional<Index> digits;
  for (const Expr& load : loads) {
    if (!digits) digits = digits_of(flat(load.dims()), element_count(normed.shape));
  }
  if (!digits || digits->size() != without_constants(reader.kept).size()) return std::nullopt;
  Node renamed = reader;
  renamed.rewrite(Rewriter().bind_flat(*digits, flat(norm.position)));
  const bool is_coalesced = !(graph.tensors[reader.output].offset_of(renamed.position) - channel).depends_on(channel);
  if (!is_coalesced) return std::nullopt;

  const auto place_of = [&](const Expr& load) { return flat(load.dims()) - flat(norm.position) + channel; };
  if (!std::ranges::all_of(loads_of(renamed, norm.output),
                           [&](const Expr& load) { return stays_in_row(place_of(load), channel); }))
    return std::nullopt;
  Rewriter recompute([&](const Expr& part) -> std::optional<Expr> {
    if (part.op() != Op::kLoad || part.id() != norm.output) return std::nullopt;
    return cast(Rewriter({channel}, {place_of(part)})(norm.value), normed.type);  // The model's own rounding stays.
  });
  Node fused = renamed;
  fused.rewrite(recompute);
  // Where it stores, and whether, must be known without the statistics.
  if (fused.position != renamed.position || fused.as<Map>()->condition != renamed.as<Map>()->condition)
    return std::nullopt;

  Reduce reduce = *norm.as<Reduce>();
  reduce.condition = fused.as<Map>()->condition;
  fused.primitive = std::move(reduce);
  fused.kept = norm.kept;
  fused.reduced = norm.reduced;
  fused.narrowings = norm.narrowings;
  fused.absorb_origins(norm);
  return is_compact(fused) ? std::optional(fused) : std::nullopt;
}

}  // namespace

void fuse_head_norms(Graph& graph) {
  const std::vector<std::vector<int>> consumers = graph.consumers();
  for (const Node& norm : graph.nodes) {
    const auto channel = channel_of(graph, norm);
    if (!channel || consumers[norm.output].size() != 1) continue;
    Node& reader = graph.nodes[consumers[norm.output][0]];
    if (!run_together(graph, norm, reader)) continue;
    if (auto fused = with_reader(graph, norm, *channel, reader)) reader = *std::move(fused);
  }
  remove_dead_nodes(graph);
}

}  // namespace pumice::passes
