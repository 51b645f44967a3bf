// A gated activation joins two sums of a row into one result, and a recurrent cell up to four. The weights of those
// sums are interleaved, so that they become neighbouring columns of one GEMM. One thread then has them all, and joins
// them in its epilogue:
//
//   columns   g0 u0 g1 u1 g2 u2 ...      stores   silu(g0) * u0,  silu(g1) * u1,  silu(g2) * u2 ...
//
// The gates may be slices of one product, as in GEGLU and an LSTM, or products of the same rows, as in SwiGLU.
#include <algorithm>
#include <bit>
#include <optional>
#include <tuple>
#include <utility>

#include "ir/loops.h"
#include "ir/rewrite.h"
#include "passes/analysis.h"
#include "passes/edits.h"
#include "passes/passes.h"
#include "passes/quantized/dequantization.h"
#include "passes/weights/pack_codes.h"

namespace pumice::passes {

using namespace ir;

namespace {

constexpr size_t kMostGates = 4;  // The columns in the shortest vector of an epilogue.

// Some consecutive columns of a product.
struct Gate {
  const Node* product = nullptr;
  int64_t first = 0;
};

// The product of the gates, with a group of columns for each unit.
class Interleaving {
 public:
  Interleaving(std::vector<Gate> gates, int64_t units)
      : gates_(std::move(gates)),
        group_(static_cast<int>(std::bit_ceil(gates_.size()))),
        loops_(GemmLoops::of(*gates_[0].product)) {
    loops_.n = fresh_variable({loops_.batch, loops_.m, loops_.k}, units * group_);
  }

  const GemmLoops& loops() const { return loops_; }
  int group() const { return group_; }
  Dim unit() const { return floor_div(loops_.n, group_); }
  Dim place() const { return mod(loops_.n, group_); }

  // From the loops of the gate's own product to these.
  Rewriter renaming(size_t gate) const {
    return {{GemmLoops::of(*gates_[gate].product).n}, {unit() + gates_[gate].first}};
  }

  // What the gate's own product would store.
  Expr value(size_t gate) const {
    const Node& product = *gates_[gate].product;
    const Expr sum = product.as<Contract>()->result();
    return replace(renaming(gate)(product.value), sum, Expr::shuffle(sum, group_, static_cast<int>(gate)));
  }

  // It stores as `last` does, but only at the first `stored` columns of each group.
  Node node(const Node& last, Index position, Expr value, int64_t stored) const {
    Node node = *gates_[0].product;
    loops_.assign_to(node);
    node.origins = last.origins;
    Expr weight = 0;
    for (auto gate = std::ssize(gates_) - 1; gate >= 0; --gate) {
      const Node& product = *gates_[gate].product;
      weight = choose_weight(below(place(), gate + 1), renaming(gate)(product.as<Contract>()->rhs), weight);
      node.absorb_origins(product);
      if (&product != gates_[0].product) node.narrowings = join(std::move(node.narrowings), product.narrowings);
    }
    node.as<Contract>()->rhs = weight;
    node.as<Contract>()->condition = below(place(), stored);
    node.output = last.output;
    node.updated = last.updated;
    node.position = std::move(position);
    node.value = std::move(value);
    return node;
  }

 private:
  std::vector<Gate> gates_;
  int group_;
  GemmLoops loops_;
};

bool multiply_alike(const Node& a, const Node& b) {
  const auto summary = [](const Node& node) {
    const Contract& contract = *node.as<Contract>();
    return std::tuple(contract.lhs, node.kept, node.reduced, contract.half_operands, contract.rhs_fits_half,
                      contract.sums_rows, node.narrowings.empty());
  };
  return summary(a) == summary(b);
}

class GateFuser {
 public:
  GateFuser(const Graph& graph, const DeviceProfile& profile)
      : graph_(graph), profile_(profile), producers_(graph.producers()), consumers_(graph.consumers()) {}

  std::optional<Node> fuse(const Node& reader) const {
    for (const TensorId input : reader.inputs()) {
      if (producers_[input] < 0 || consumers_[input].size() != 1) continue;
      const Node& product = graph_.nodes[producers_[input]];
      if (!can_interleave(product) || must_be_stored(graph_, product) || !run_together(graph_, product, reader))
        continue;
      auto fused = reader.as<Map>() ? fuse_slices(product, reader) : fuse_products(product, reader);
      if (fused && is_compact(*fused) && will_be_packed(graph_, *fused, profile_)) return fused;
    }
    return std::nullopt;
  }

 private:
  bool can_interleave(const Node& node) const {
    const auto* contract = node.as<Contract>();
    return contract && contract->lhs.type() == DataType::kFloat32 && contract->condition.is_constant(1) &&
           std::ranges::count(parts_of({node.value}), Op::kShuffle, &Expr::op) == 0 && node.updated < 0 &&
           !graph_.tensors[node.output].is_known() && !contract->groups && will_be_packed(graph_, node, profile_);
  }

  // The model's own rounding stays, since the reader may compare the value.
  Expr as_loaded(const Node& product, const Expr& value) const {
    return cast(value, graph_.tensors[product.output].type);
  }

  // A fused node reads and stores in any order. A recurrent cell may, since it stores the next step's state.
  bool overwrites_input(const Node& product, const Node& update) const {
    return std::ranges::any_of(product.loads(), [&](const Expr& load) {
      if (graph_.home_of(load.id()) != graph_.home_of(update.output)) return false;
      return std::ranges::equal(load.dims(), update.position, [](const Dim& read, const Dim& written) {
        return !written.is_uniform() || (written - read).constant().value_or(0) == 0;
      });
    });
  }

  std::optional<Node> fuse_slices(const Node& product, const Node& reader) const {
    const auto is_from_data = [](const Dim& coordinate) { return coordinate.dependence().device; };
    if (!reader.as<Map>()->condition.value_or(truth(true)).is_constant(1) || reader.as<Map>()->keeps_largest ||
        std::ranges::any_of(reader.position, is_from_data) || overwrites_input(product, reader))
      return std::nullopt;

    const GemmLoops loops = GemmLoops::of(product);
    const int64_t columns = extent_of(loops.n).offset();
    const Tensor& sums = graph_.tensors[product.output];
    std::vector<Expr> loads = loads_of(reader, product.output);
    // A formula with one load has had its chance with fuse_epilogues.
    if (loads.size() < (reader.updated < 0 ? 2 : 1) || loads.size() > kMostGates || columns == 0 ||
        columns % std::ssize(loads) != 0 ||
        sums.offset_of(product.position) != flatten(product.kept, extents_of(product.kept)))
      return std::nullopt;

    const int64_t units = columns / std::ssize(loads);
    std::ranges::sort(loads, {}, [&](const Expr& load) { return graph_.offset_of(load).offset(); });
    const Dim first = graph_.offset_of(loads[0]);
    std::vector<Gate> gates;
    for (const Expr& load : loads) {
      gates.push_back({&product, std::ssize(gates) * units});
      if (graph_.offset_of(load) != first + gates.back().first) return std::nullopt;
    }
    const Shape results = extents_of({loops.batch, loops.m});
    const Dim unit = mod(first, columns);
    const auto digits = digits_of(floor_div(first, columns) * units + unit, element_count(results) * units);
    if (!digits || !proves_less(unit, units)) return std::nullopt;

    // The reader's other loops run over several results of one unit, such as the two states of an LSTM.
    Index others = without_constants(reader.kept);
    std::erase_if(others, [&](const Dim& loop) { return std::ranges::count(*digits, loop) != 0; });
    const Interleaving all(std::move(gates), units);
    const auto stored = element_count(extents_of(others)).constant();
    if (!stored || *stored < 1 || *stored > all.group()) return std::nullopt;

    Rewriter rename;
    rename.bind_flat(*digits, flatten({loops.batch, loops.m, all.unit()}, join(results, {units})))
        .bind_flat(others, min(all.place(), *stored - 1));
    Expr value = rename(reader.value);
    for (size_t gate = 0; gate < loads.size(); ++gate)
      value = replace(value, rename(loads[gate]), as_loaded(product, all.value(gate)));
    return all.node(reader, rename(reader.position), value, *stored);
  }

  std::optional<Node> fuse_products(const Node& product, const Node& reader) const {
    if (!can_interleave(reader) || !multiply_alike(product, reader)) return std::nullopt;
    const auto is_quantized = [&](const Node& node) { return is_quantized_weight(graph_, node.as<Contract>()->rhs); };
    if (is_quantized(product) != is_quantized(reader)) return std::nullopt;
    const std::vector<Expr> loads = loads_of(reader, product.output);
    const Dim written = graph_.tensors[product.output].offset_of(product.position);
    if (loads.size() != 1 || graph_.offset_of(loads[0]) != written) return std::nullopt;

    const Interleaving both({{&product}, {&reader}}, extent_of(GemmLoops::of(product).n).offset());
    Rewriter rename = both.renaming(1);
    const Expr value = replace(both.value(1), rename(loads[0]), as_loaded(product, both.value(0)));
    return both.node(reader, rename(reader.position), value, 1);
  }

  const Graph& graph_;
  const DeviceProfile& profile_;
  std::vector<int> producers_;
  std::vector<std::vector<int>> consumers_;
};

}  // namespace

void fuse_gates(Graph& graph, const DeviceProfile& profile) {
  const GateFuser fuser(graph, profile);
  for (Node& node : graph.nodes) {
    if (auto fused = fuser.fuse(node)) node = *std::move(fused);
  }
  remove_dead_nodes(graph);
}

}  // namespace pumice::passes
