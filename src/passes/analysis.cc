#include "passes/analysis.h"

#include <algorithm>

#include "ir/loops.h"
#include "ir/rewrite.h"

namespace pumice::passes {

using namespace ir;

namespace {

// Fusion knows no run's sizes. A free one counts as large, unless it is known not to be.
double typical_size(const Dim& size) {
  constexpr double kLarge = 4096;
  auto total = static_cast<double>(size.offset());
  for (const Term& term : size.terms()) {
    auto product = static_cast<double>(term.coefficient);
    for (const AtomPtr& atom : term.atoms) product *= std::min(kLarge, atom->range.high);
    total += product;
  }
  return std::max(total, 1.0);
}

double typical_bytes(const Tensor& tensor) {
  double bytes = bit_size(tensor.type) / 8.0;
  for (const Dim& size : tensor.shape) bytes *= typical_size(size);
  return bytes;
}

// The intermediate tensors that a node reads.
struct Footprint {
  Footprint(const Graph& graph, const Node& node) : output(typical_bytes(graph.tensors[node.output])) {
    for (const TensorId id : node.inputs()) {
      const Tensor& tensor = graph.tensors[id];
      if (tensor.role != Role::kIntermediate) continue;
      ++count;
      total += typical_bytes(tensor);
      largest = std::max(largest, typical_bytes(tensor));
      is_exact &= is_static(tensor.shape);
    }
  }

  double output;
  int count = 0;
  double total = 0;
  double largest = 0;
  bool is_exact = true;
};

}  // namespace

int size_of(const std::vector<Expr>& expressions) { return static_cast<int>(parts_of(expressions).size()); }

bool is_compact(const Node& node) {
  const std::vector<Expr> parts = parts_of(node.expressions());
  return parts.size() <= kMaxExpressionSize && std::ranges::all_of(parts, [](const Expr& part) {
           return std::ranges::all_of(part.dims(), [](const Dim& dim) {
             return dim.terms().size() <= kMaxIndexTerms &&
                    std::ranges::all_of(split_uniform(dim).parts, [](const Affine::Part& term) {
                      return term.varying.weight() <= kMaxIndexWeight;
                    });
           });
         });
}

bool holds_too_much(const Graph& graph, const Node& source, const Node& fused) {
  constexpr double kNegligibleBytes = 1 << 20;
  constexpr int kMostInputs = 8;
  const Footprint own(graph, source);
  if (own.total <= 1.25 * own.output) return false;  // Its inputs take about what its output would.
  const Footprint all(graph, fused);
  if (all.count <= own.count || (all.is_exact && all.total <= kNegligibleBytes)) return false;
  // This allows an elementwise sum of five tensors of one size, or a reduction over three.
  return all.count > kMostInputs || all.total > 3 * all.largest + 2 * all.output;
}

std::vector<Expr> loads_of(const Node& node, TensorId tensor) {
  std::vector<Expr> loads = node.loads();
  std::erase_if(loads, [&](const Expr& load) { return load.id() != tensor; });
  return loads;
}

bool is_windowed(const Expr& load, const Node& node) {
  const auto uses = [](const Dim& coordinate, const Index& variables) {
    return std::ranges::any_of(variables, [&](const Dim& variable) { return coordinate.depends_on(variable); });
  };
  return std::ranges::any_of(load.dims(), [&](const Dim& at) { return uses(at, node.kept) && uses(at, node.reduced); });
}

bool is_weight(const Graph& graph, const Expr& operand) {
  const std::vector<Expr> loads = loads_in({operand});
  const auto is_known = [&](const Expr& load) { return graph.tensors[load.id()].is_known(); };
  return !loads.empty() && std::ranges::all_of(loads, is_known) && !operand.dependence().symbols;
}

bool has_fixed_weight(const ir::Graph& graph, const ir::Node& gemm) {
  return is_weight(graph, gemm.as<ir::Contract>()->rhs) &&
         ir::is_static(ir::extents_of(ir::GemmLoops::of(gemm).of_rhs()));
}

bool must_be_stored(const Graph& graph, const Node& node) {
  const Tensor& output = graph.tensors[node.output];
  return output.role == Role::kOutput || output.in_place;
}

bool has_kv_cache(const Graph& graph) {
  return std::ranges::any_of(graph.tensors, [](const Tensor& tensor) { return tensor.continues >= 0; });
}

bool run_together(const Graph& graph, const Node& a, const Node& b) {
  return graph.tensors[a.output].is_known() == graph.tensors[b.output].is_known() && a.loop == b.loop;
}

}  // namespace pumice::passes
