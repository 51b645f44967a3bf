// Producer-consumer fusion by inlining: a reader evaluates a formula instead of loading its result.
#include <algorithm>
#include <set>

#include "ir/rewrite.h"
#include "passes/analysis.h"
#include "passes/concat/concat.h"
#include "passes/edits.h"
#include "passes/passes.h"
#include "passes/quantized/dequantization.h"

namespace pumice::passes {

using namespace ir;

namespace {

// In operations and loads. Recomputing this much costs less than storing and loading it.
constexpr int kCheap = 5;

bool is_inlinable(const Graph& graph, const Node& node) { return node.is_formula() && !must_be_stored(graph, node); }

bool is_view(const Graph& graph, const Node& node) {
  const std::vector<Expr> loads = node.loads();
  if (loads.empty() || (node.value.op() == Op::kLoad && loads.size() == 1)) return true;
  // Dequantisation counts as a view: reading codes moves fewer bytes than reading their values, and a GEMM may multiply
  // the codes themselves.
  const auto match = match_dequantization(node.value);
  return (match && loads_in({match->code}).size() == 1) ||
         (is_quantized_weight(graph, node.value) && bit_size(graph.tensors[node.output].type) >= 16);
}

// Leaves `reader` as it was if the result would be too large.
bool try_to_inline(const Graph& graph, const Node& source, Node& reader) {
  Node fused = reader;
  inline_formula(graph, source, fused);
  if (!is_compact(fused) || holds_too_much(graph, source, fused)) return false;
  reader = std::move(fused);
  return true;
}

// The same for one of several readers. If it fails, this reader loads what the others compute in fp32. All must see one
// value, so the tensor may then not be stored in fp16.
bool try_to_duplicate(Graph& graph, const Node& source, Node& reader) {
  if (try_to_inline(graph, source, reader)) return true;
  Tensor& output = graph.tensors[source.output];
  if (output.type == DataType::kFloat32 && output.why_wide.empty())
    output.why_wide = "other readers compute it in fp32";
  return false;
}

bool is_operand(const Node& reader, TensorId tensor) {
  const auto* contract = reader.as<Contract>();
  return contract && std::ranges::count(loads_in({contract->lhs, contract->rhs}), tensor, &Expr::id) != 0;
}

bool reads_each_element_once(const Graph& graph, const Node& reader, TensorId tensor) {
  const std::vector<Expr> loads = loads_of(reader, tensor);
  if (loads.size() != 1 || is_operand(reader, tensor)) return false;
  const Expr& load = loads[0];
  const auto used = [&](const Dim& variable) { return variable == 0 || load.depends_on(variable); };
  if (reader.as<Map>() && std::ranges::all_of(reader.kept, used) &&
      std::ranges::none_of(load.dims(), [](const Dim& at) { return at.dependence().device; })) {
    return true;
  }
  const bool in_epilogue = !reader.as<Reduce>() && !reader.as<Scan>() && !reader.as<Sort>();
  const Index loops = in_epilogue ? reader.kept : join(reader.kept, reader.reduced);
  return proves_at_most(element_count(extents_of(loops)), element_count(graph.tensors[tensor].shape));
}

// A formula that reads two full-size tensors would double its readers' traffic.
bool is_cheap(const Node& node) {
  const auto is_full_size = [&](const Expr& load) {
    return std::ranges::all_of(node.kept,
                               [&](const Dim& variable) { return variable == 0 || load.depends_on(variable); });
  };
  return size_of({node.value}) <= kCheap && std::ranges::count_if(node.loads(), is_full_size) <= 1;
}

}  // namespace

void inline_views(Graph& graph) {
  const std::vector<int> producers = graph.producers();
  for (Node& reader : graph.nodes) {
    for (const TensorId input : reader.inputs()) {
      if (producers[input] < 0) continue;
      const Node& source = graph.nodes[producers[input]];
      if (source.is_formula() && !graph.tensors[input].in_place && is_view(graph, source))
        try_to_duplicate(graph, source, reader);
    }
  }
  remove_dead_nodes(graph);
}

// From the last node to the first, so that in x * sigmoid(x) both uses of x are in one reader by the time x comes up.
bool inline_into_reader(Graph& graph, IntoConcats into_concats) {
  std::vector<std::set<int>> readers(graph.tensors.size());
  bool changed = false;
  for (auto place = static_cast<int>(graph.nodes.size()) - 1; place >= 0; --place) {
    const Node& source = graph.nodes[place];
    int home = place;
    if (is_inlinable(graph, source) && readers[source.output].size() == 1) {
      const int only = *readers[source.output].begin();
      Node& reader = graph.nodes[only];
      if ((into_concats == IntoConcats::kYes || !Concat::match(reader)) && run_together(graph, source, reader) &&
          reads_each_element_once(graph, reader, source.output) && try_to_inline(graph, source, reader)) {
        home = only;
        changed = true;
      }
    }
    for (const TensorId input : source.inputs()) readers[input].insert(home);
  }
  return changed;
}

bool duplicate_cheap_formulas(Graph& graph) {
  const std::vector<std::vector<int>> consumers = graph.consumers();
  bool changed = false;
  for (const Node& source : graph.nodes) {
    if (!is_inlinable(graph, source) || !is_cheap(source)) continue;
    const auto gains = [&](int place) {
      const Node& reader = graph.nodes[place];
      const auto slides = [&](const Expr& load) { return is_windowed(load, reader); };
      return run_together(graph, source, reader) && std::ranges::none_of(loads_of(reader, source.output), slides);
    };
    if (!std::ranges::all_of(consumers[source.output], gains)) continue;
    for (const int place : consumers[source.output]) changed |= try_to_duplicate(graph, source, graph.nodes[place]);
  }
  return changed;
}

}  // namespace pumice::passes
