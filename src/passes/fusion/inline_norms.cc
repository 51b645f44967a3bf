// A norm of very few rows moves into the GEMVs that read it, as when a language model decodes. Each workgroup then
// works out the statistics for itself. Unlike fold_norms, this changes no weight and no rounding, so it serves every
// precision and quantised weights too.
#include <algorithm>
#include <optional>

#include "ir/loops.h"
#include "ir/rewrite.h"
#include "kernels/gemm/strategy.h"
#include "passes/analysis.h"
#include "passes/norms/row_norm.h"
#include "passes/passes.h"

namespace pumice::passes {

using namespace ir;

namespace {

// Repeating a norm in every workgroup adds about a tenth to a GEMV's work. So it pays only in a GEMV that takes no
// longer than so many short dispatches.
constexpr double kMostDispatchTimes = 10;

bool is_short_gemv(const Graph& graph, const Node& product, const DeviceProfile& profile) {
  const Contract& contract = *product.as<Contract>();
  if (!contract.packed_rhs || contract.groups) return false;
  const Architecture& table = *profile.architecture;
  const Tensor& weight = graph.tensors[contract.packed_codes ? contract.packed_codes->codes : contract.rhs.id()];
  const double bytes_each_microsecond = 1e3 * table.unit.memory_bandwidth * profile.compute_units;
  if (static_cast<double>(weight.bytes().offset()) >
      kMostDispatchTimes * table.dispatch_latency * bytes_each_microsecond)
    return false;
  const auto strategy = kernels::gemm::choose_strategy(profile, kernels::gemm::Operands::of(product));
  return strategy->make_gemv({graph, product, profile}).max_rows >= table.gemm.max_gemv_rows;
}

std::optional<Node> with_norm(const Graph& graph, const Node& norm, Node product, const DeviceProfile& profile) {
  auto* contract = product.as<Contract>();
  if (!contract || !run_together(graph, norm, product) || !is_short_gemv(graph, product, profile)) return std::nullopt;
  const auto own = over_loops_of(norm, product);
  if (!own) return std::nullopt;

  Rewriter renumber([](const Expr& part) {
    return part.op() == Op::kResult ? std::optional(Contract::statistic(part.id())) : std::nullopt;
  });
  for (const Reduction& reduction : own->as<Reduce>()->reductions) {
    if (reduction.term.type() != DataType::kFloat32) return std::nullopt;
    contract->statistics.push_back(renumber(reduction.term));
  }
  contract->lhs = renumber(own->value);
  product.absorb_origins(norm);
  return product;
}

}  // namespace

void inline_norms(Graph& graph, Symbols& symbols, const DeviceProfile& profile) {
  const std::vector<std::vector<int>> consumers = graph.consumers();
  const int64_t most_rows = profile.architecture->gemm.max_gemv_rows;
  // Only a language model is sure to have few rows often, so only that gets a second program for them.
  const bool may_guard = has_kv_cache(graph);
  for (const Node& norm : graph.nodes) {
    // One with narrowings checks its own rows. A bfloat16 is rounded by its store, which would be lost.
    const Tensor& output = graph.tensors[norm.output];
    if (!is_row_norm(norm) || !norm.narrowings.empty() || must_be_stored(graph, norm) || is_coded(output.type))
      continue;
    const Dim rows = element_count(extents_of(norm.kept));
    if (!may_guard && !proves_at_most(rows, most_rows)) continue;

    std::vector<Node> products;
    for (const int place : consumers[norm.output]) {
      if (auto product = with_norm(graph, norm, graph.nodes[place], profile)) products.push_back(*std::move(product));
    }
    const auto has_few_rows = [&](const Node& product) {
      const Dim own_rows = extent_of(GemmLoops::of(product).m);
      return may_guard ? symbols.holds(below(own_rows, most_rows + 1)) : proves_at_most(own_rows, most_rows);
    };
    if (products.size() != consumers[norm.output].size() || !std::ranges::all_of(products, has_few_rows)) continue;
    for (size_t i = 0; i < products.size(); ++i) graph.nodes[consumers[norm.output][i]] = std::move(products[i]);
  }
  remove_dead_nodes(graph);
}

}  // namespace pumice::passes
