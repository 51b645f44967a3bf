// Between a language model's projections and its attention stand the rotary embedding and the update of the KV cache.
// They move into the projections' epilogues, so attention waits for one level and not for two.
//
// A rotation joins two columns that lie half a head apart. The weight's columns are reordered to make those neighbours,
// which one thread has:
//
//   columns   x0 x64 x1 x65 ...      stores   x0 cos - x64 sin,  x64 cos + x0 sin ...
//
// A product stores one tensor, so one that holds queries, keys and values is cut into three, which run side by side.
#include <algorithm>
#include <optional>
#include <utility>

#include "ir/loops.h"
#include "ir/rewrite.h"
#include "passes/analysis.h"
#include "passes/edits.h"
#include "passes/passes.h"
#include "passes/weights/pack_codes.h"

namespace pumice::passes {

using namespace ir;

namespace {

class Projection {
 public:
  Projection(const Graph& graph, const Node& product)
      : graph_(graph), product_(product), loops_(GemmLoops::of(product)), columns_(extent_of(loops_.n).offset()) {}

  static bool is_one(const Graph& graph, const Node& node, const DeviceProfile& profile) {
    const auto* contract = node.as<Contract>();
    if (!contract || contract->groups || contract->lhs.type() != DataType::kFloat32 || node.loop >= 0 ||
        !contract->condition.is_constant(1))
      return false;
    const GemmLoops loops = GemmLoops::of(node);
    const Tensor& output = graph.tensors[node.output];
    return output.role == Role::kIntermediate && !output.in_place && loops.batch == 0 &&
           proves_less(1, extent_of(loops.n)) && will_be_packed(graph, node, profile) &&
           output.offset_of(node.position) == loops.m * extent_of(loops.n) + loops.n;
  }

  int64_t columns() const { return columns_; }

  // The product of just the columns that `reader` takes, with that in its epilogue.
  std::optional<Node> with_epilogue(const Node& reader) const {
    const auto overwrites = [&](TensorId id) { return graph_.home_of(id) == graph_.home_of(reader.output); };
    if (!reader.as<Map>() || reader.as<Map>()->keeps_largest || reader.loop >= 0 ||
        std::ranges::any_of(product_.inputs(), overwrites))
      return std::nullopt;
    const std::vector<Expr> loads = loads_of(reader, product_.output);
    if (loads.size() == 1) return reader.updated >= 0 ? fuse(reader, loads[0], std::nullopt) : std::nullopt;
    if (loads.size() != 2) return std::nullopt;
    const auto fused = fuse(reader, loads[0], loads[1]);
    return fused ? fused : fuse(reader, loads[1], loads[0]);
  }

  // The product of just the columns that these loads of it may reach.
  Node cut_down_to(const std::vector<Expr>& loads) const {
    Range reached{static_cast<double>(columns_), 0};
    for (const Expr& load : loads) {
      const Range own = mod(graph_.offset_of(load), columns_).range();
      reached = {std::min(reached.low, own.low), std::max(reached.high, own.high)};
    }
    const Dim n = column_variable(static_cast<int64_t>(reached.high - reached.low) + 1);
    return over(n, n + static_cast<int64_t>(reached.low));
  }

 private:
  Dim column_variable(int64_t count) const { return Dim::variable(loops_.n.as_atom()->id, count); }

  // Its column `n` is `column` of the whole product.
  Node over(const Dim& n, const Dim& column) const {
    Node node = product_;
    Rewriter rename({loops_.n}, {column});
    node.rewrite(rename);
    GemmLoops{loops_.batch, loops_.m, n, loops_.k}.assign_to(node);
    return node;
  }

  std::optional<Node> fuse(const Node& reader, const Expr& own, const std::optional<Expr>& partner) const {
    const Dim offset = graph_.offset_of(own);
    const Dim column = mod(offset, columns_);
    const int64_t first = column.offset();
    const int64_t width = static_cast<int64_t>(column.range().high) + 1 - first;
    const auto digits = digits_of(floor_div(offset, columns_) * width + column - first, extent_of(loops_.m) * width);
    if (!digits || digits->size() != without_constants(reader.kept).size()) return std::nullopt;

    const Dim n = column_variable(width);
    const Dim side = mod(n, 2);
    Dim source = n;
    int64_t distance = 0;
    if (partner) {
      distance = Rewriter(*digits, Index(digits->size()))(graph_.offset_of(*partner) - offset).constant().value_or(0);
      if (distance <= 0 || width % (2 * distance) != 0) return std::nullopt;
      source = (2 * floor_div(n, 2 * distance) + side) * distance + mod(floor_div(n, 2), distance);
    }
    Rewriter rename;
    rename.bind_flat(*digits, loops_.m * width + source);
    if (partner && rename(graph_.offset_of(*partner) - offset) != distance * (1 - 2 * side)) return std::nullopt;

    Node node = over(n, source + first);
    // The model's own rounding stays.
    const Expr sum = cast(node.value, graph_.tensors[product_.output].type);
    const Expr of_partner = where(below(side, 1), Expr::shuffle(sum, 2, 1), Expr::shuffle(sum, 2, 0));
    node.value = replace(rename(reader.value), rename(own), sum);
    if (partner) node.value = replace(node.value, rename(*partner), of_partner);
    node.as<Contract>()->condition = rename(reader.as<Map>()->condition.value_or(truth(true)));
    node.output = reader.output;
    node.updated = reader.updated;
    node.position = rename(reader.position);
    node.origins = reader.origins;
    node.absorb_origins(product_);
    return is_compact(node) && loads_of(node, product_.output).empty() ? std::optional(node) : std::nullopt;
  }

  const Graph& graph_;
  const Node& product_;
  GemmLoops loops_;
  int64_t columns_;
};

int64_t columns_of(const Node& product) { return extent_of(GemmLoops::of(product).n).offset(); }

}  // namespace

void fuse_projections(Graph& graph, const DeviceProfile& profile) {
  if (!has_kv_cache(graph)) return;
  const std::vector<std::vector<int>> consumers = graph.consumers();
  for (Node& product : graph.nodes) {
    if (!Projection::is_one(graph, product, profile)) continue;
    const Projection projection(graph, product);
    std::vector<std::pair<Node*, Node>> replacements;
    std::vector<Expr> other_loads;
    for (const int place : consumers[product.output]) {
      Node& reader = graph.nodes[place];
      if (auto fused = projection.with_epilogue(reader)) {
        replacements.emplace_back(&reader, *std::move(fused));
      } else {
        other_loads = join(std::move(other_loads), loads_of(reader, product.output));
      }
    }
    if (replacements.empty()) continue;
    if (!other_loads.empty()) replacements.emplace_back(&product, projection.cut_down_to(other_loads));

    // No column is computed twice.
    int64_t columns = 0;
    for (const auto& [old, node] : replacements) columns += columns_of(node);
    if (columns > projection.columns()) continue;
    for (auto& [old, node] : replacements) *old = std::move(node);
  }
  remove_dead_nodes(graph);
}

}  // namespace pumice::passes
