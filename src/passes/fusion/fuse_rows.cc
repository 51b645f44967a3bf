// A reduction whose result is read all along the row that it came from becomes an earlier reduction of its reader.
#include <algorithm>
#include <ranges>

#include "hardware/architecture.h"
#include "ir/rewrite.h"
#include "passes/analysis.h"
#include "passes/passes.h"

namespace pumice::passes {

using namespace ir;

namespace {

std::optional<Node> with_earlier_reductions(const Node& source, const Node& reader) {
  const std::vector<Expr> loads = loads_of(reader, source.output);
  if (loads.size() != 1) return std::nullopt;
  const Index& row = loads[0].dims();
  const auto is_loop = [](const Dim& coordinate) { return coordinate == 0 || coordinate.is_variable(); };
  if (!std::ranges::all_of(row, is_loop) || extents_of(row) != extents_of(source.position)) return std::nullopt;

  Node fused = reader;
  if (reader.is_formula()) {
    fused.primitive = Reduce{.spreads = true};
    fused.kept.clear();
    for (const Dim& variable : reader.kept)
      (loads[0].depends_on(variable) ? fused.kept : fused.reduced).push_back(variable);
  }
  const Index along = without_constants(fused.reduced);
  if (!std::ranges::is_permutation(without_constants(fused.kept), without_constants(row)) ||
      extents_of(along) != extents_of(without_constants(source.reduced))) {
    return std::nullopt;
  }

  Node earlier = source;
  earlier.rewrite(Rewriter(source.position, row).bind(without_constants(source.reduced), along));
  const std::vector<Reduction>& first_reductions = earlier.as<Reduce>()->reductions;
  Rewriter shift([&](const Expr& part) -> std::optional<Expr> {
    if (part.op() == Op::kResult)
      return Expr::result(part.id() + static_cast<int>(first_reductions.size()), part.type());
    return part == loads[0] ? std::optional(earlier.value) : std::nullopt;
  });
  fused.rewrite(shift);
  std::vector<Reduction>& reductions = fused.as<Reduce>()->reductions;
  reductions.insert(reductions.begin(), first_reductions.begin(), first_reductions.end());
  fused.absorb_origins(source);
  return is_compact(fused) ? std::optional(fused) : std::nullopt;
}

// With a longer row, or one that is free along several axes, the reader is better off spread over the whole device.
bool is_row_reduction(const Graph& graph, const Node& node, int64_t longest_row) {
  const auto* reduce = node.as<Reduce>();
  if (!reduce || reduce->spreads || !node.stores_at_variables() || must_be_stored(graph, node)) return false;
  const Index along = without_constants(node.reduced);
  const auto length = element_count(extents_of(along)).constant();
  return length ? *length <= longest_row : along.size() == 1;
}

}  // namespace

// From the last node to the first, and one link of a chain at a time. The order matters in a spelled-out LayerNorm.
// Once the variance has joined the last formula, x - mean has one reader and is inlined into it. Had the mean been
// fused into x - mean first, that would no longer be a formula, and would be stored.
bool fuse_rows(Graph& graph, const DeviceProfile& profile) {
  const std::vector<std::vector<int>> consumers = graph.consumers();
  std::vector<bool> must_wait(graph.tensors.size());
  const int64_t longest_row = profile.architecture->reduce.max_fused_row;
  bool changed = false;
  for (const Node& source : std::views::reverse(graph.nodes)) {
    if (!is_row_reduction(graph, source, longest_row) || consumers[source.output].size() != 1) continue;
    Node& reader = graph.nodes[consumers[source.output][0]];
    if ((!reader.is_formula() && !reader.as<Reduce>()) || !run_together(graph, source, reader)) continue;
    if (must_wait[reader.output]) continue;
    if (auto fused = with_earlier_reductions(source, reader); fused && !holds_too_much(graph, source, *fused)) {
      for (const TensorId input : join(source.inputs(), {source.output})) must_wait[input] = true;
      reader = *std::move(fused);
      changed = true;
    }
  }
  return changed;
}

}  // namespace pumice::passes
