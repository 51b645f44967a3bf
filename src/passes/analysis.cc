#include "passes/analysis.h"

#include <algorithm>

#include "ir/rewrite.h"

namespace pumice::passes {

using namespace ir;

int size_of(const std::vector<Expr>& expressions) { return static_cast<int>(parts_of(expressions).size()); }

bool is_compact(const Node& node) {
  const std::vector<Expr> parts = parts_of(node.expressions());
  return parts.size() <= kMaxExpressionSize && std::ranges::all_of(parts, [](const Expr& part) {
           return std::ranges::all_of(part.dims(), [](const Dim& dim) {
             return std::ranges::all_of(split_uniform(dim).parts, [](const Affine::Part& term) {
               return term.varying.weight() <= kMaxIndexWeight;
             });
           });
         });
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

bool must_be_stored(const Graph& graph, const Node& node) {
  const Tensor& output = graph.tensors[node.output];
  return output.role == Role::kOutput || output.in_place;
}

bool run_together(const Graph& graph, const Node& a, const Node& b) {
  return graph.tensors[a.output].is_known() == graph.tensors[b.output].is_known() && a.loop == b.loop;
}

}  // namespace pumice::passes
