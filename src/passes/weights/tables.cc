#include "passes/weights/tables.h"

#include <algorithm>

#include "ir/strides.h"
#include "passes/analysis.h"
#include "passes/edits.h"
#include "passes/precision/scale_weights.h"

namespace pumice::passes {

using namespace ir;

namespace {

constexpr int64_t kLargeElements = 1 << 16;

std::optional<Expr> load_from_copy(Graph& graph, const Node& node, const Expr& load, bool half_precision) {
  const Tensor source = graph.tensors[load.id()];
  if (source.role != Role::kConstant) return std::nullopt;
  const bool narrows = half_precision && may_narrow(source);

  // Neighbouring threads take neighbouring channels, so a depthwise filter is stored channels last.
  std::vector<int> order = source.axis_order;
  const Dim fastest = innermost(node.kept);
  if (node.as<Reduce>() && fastest != 0 &&
      std::ranges::any_of(node.loads(), [&](const Expr& other) { return is_windowed(other, node); })) {
    std::ranges::stable_partition(order, [&](int axis) { return !load.dims()[axis].depends_on(fastest); });
  }
  if (!narrows && order == source.axis_order) return std::nullopt;

  const TensorId copy = add_folded(graph, node, source.shape, graph.load(load.id(), variables_over(source.shape)),
                                   narrows ? DataType::kFloat16 : source.type);
  graph.tensors[copy].type = source.type;
  graph.tensors[copy].axis_order = order;
  return graph.load(copy, load.dims());
}

}  // namespace

bool is_large(const Tensor& table) { return element_count(table.shape).offset() >= kLargeElements; }

bool may_narrow(const Tensor& table) {
  return table.type == DataType::kFloat32 && table.why_wide.empty() && is_large(table) && rows_fit_half(table);
}

void redirect_tables(Graph& graph, Node& node, std::span<const Tie> ties, bool half_precision) {
  Rewriter redirect([&](const Expr& part) -> std::optional<Expr> {
    if (part.op() != Op::kLoad) return std::nullopt;
    const auto tied = std::ranges::find(ties, part.id(), &Tie::source);
    const bool is_element = part.type() == evaluated_as(graph.tensors[part.id()].type);  // And not a word of four.
    return tied != ties.end() && is_element ? tied->element(graph.offset_of(part))
                                            : load_from_copy(graph, node, part, half_precision);
  });
  node.rewrite(redirect);
}

}  // namespace pumice::passes
