// Constant folding. The nodes stay in the graph, and the ordinary kernels run them once, when the weights are loaded.
#include <algorithm>
#include <bit>
#include <ranges>

#include "base/hash.h"
#include "ir/rewrite.h"
#include "passes/passes.h"

namespace pumice::passes {

using namespace ir;

namespace {

// A result is folded only if it is no larger than its inputs, or than this.
constexpr int64_t kSmallBytes = 4096;

bool is_foldable(const Graph& graph, const Node& node) {
  const Tensor& output = graph.tensors[node.output];
  const auto has_symbols = [](const auto& part) { return part.dependence().symbols; };
  if (output.role != Role::kIntermediate || output.in_place || node.loop >= 0 || !is_static(output.shape) ||
      !is_static(extents_of(node.reduced)) || std::ranges::any_of(node.expressions(), has_symbols) ||
      std::ranges::any_of(node.position, has_symbols)) {
    return false;
  }
  int64_t input_bytes = 0;
  for (const TensorId input : node.inputs()) {
    if (!graph.tensors[input].is_known()) return false;
    input_bytes += graph.tensors[input].bytes().offset();
  }
  return output.bytes().offset() <= std::max(input_bytes, kSmallBytes);
}

// Covers all that decides the tensor's bytes, and not the ids that its inputs have in this graph.
Digest identity_of(const Graph& graph, Node node) {
  const std::vector<TensorId> inputs = node.inputs();
  Rewriter renumber([&](const Expr& part) -> std::optional<Expr> {
    if (part.op() != Op::kLoad) return std::nullopt;
    return Expr::load(static_cast<TensorId>(std::ranges::find(inputs, part.id()) - inputs.begin()), part.type(),
                      part.dims());
  });
  node.rewrite(renumber);

  const Tensor& output = graph.tensors[node.output];
  Digest digest = Digest::of_all(node.primitive.index(), output.storage);
  const auto add = [&](const auto&... parts) { digest = Digest::of_all(digest, parts...); };
  if (const auto* contract = node.as<Contract>()) add(contract->half_operands);
  if (const auto* reduce = node.as<Reduce>()) {
    for (const Reduction& reduction : reduce->reductions) add(reduction.combine, reduction.is_dot_product);
  }
  if (const auto* scan = node.as<Scan>()) add(scan->combine);
  if (const auto* transform = node.as<Transform>()) {
    for (const float entry : std::views::join(transform->matrix)) add(std::bit_cast<uint32_t>(entry));
  }
  for (const TensorId input : inputs) add(graph.tensors[input].identity);
  for (const Expr& expr : node.expressions()) add(expr.hash());
  for (const Index& dims : {node.kept, node.reduced, node.position, output.shape}) {
    add(dims.size());
    for (const Dim& dim : dims) add(dim.hash());
  }
  for (const int axis : output.axis_order) add(axis);
  return digest;
}

}  // namespace

void fold_constants(Graph& graph) {
  for (const Node& node : graph.nodes) {
    if (is_foldable(graph, node)) graph.tensors[node.output].role = Role::kFolded;
  }
}

void identify_folded_tensors(Graph& graph) {
  for (const Node& node : graph.nodes) {
    if (graph.tensors[node.output].role == Role::kFolded)
      graph.tensors[node.output].identity = identity_of(graph, node);
  }
}

}  // namespace pumice::passes
