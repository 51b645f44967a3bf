// A packed weight depends on the weight, its role and the device, and never on a free size. So every tile size of
// every program reads the same copy.
#include <algorithm>
#include <utility>

#include "ir/loops.h"
#include "ir/rewrite.h"
#include "ir/strides.h"
#include "kernels/gemm/strategy.h"
#include "passes/analysis.h"
#include "passes/edits.h"
#include "passes/passes.h"
#include "passes/precision/scale_weights.h"
#include "passes/quantized/dequantization.h"
#include "passes/weights/pack_codes.h"
#include "passes/weights/packed_layout.h"

namespace pumice::passes {

using namespace ir;

namespace {

// Biases and norm parameters are smaller than this, and keep their precision.
constexpr int64_t kLargeWeightElements = 1 << 16;

class Packer {
 public:
  Packer(Graph& graph, const DeviceProfile& profile, bool half_precision)
      : graph_(graph), profile_(profile), half_precision_(half_precision) {}

  void pack_operand(Node& node) {
    auto* contract = node.as<Contract>();
    if (!contract || !has_fixed_weight(graph_, node)) return;
    const auto strategy = kernels::gemm::strategy_once_packed(profile_, node);
    if (is_quantized_weight(graph_, contract->rhs)) return pack_codes(graph_, node, *strategy, ties_);
    const Expr source = contract->rhs;
    contract->packed_rhs = true;
    contract->rhs = pack(graph_, node, strategy->packed_layout(), source,
                         contract->half_operands ? DataType::kFloat16 : source.type());
    tie(node, source);
  }

  void redirect_loads(Node& node) {
    Rewriter repack([&](const Expr& part) -> std::optional<Expr> {
      if (part.op() != Op::kLoad) return std::nullopt;
      const auto tied = std::ranges::find(ties_, part.id(), &Tie::source);
      const bool is_element = part.type() == evaluated_as(graph_.tensors[part.id()].type);
      return tied != ties_.end() && is_element ? tied->element(graph_.offset_of(part)) : repacked(node, part);
    });
    node.rewrite(repack);
  }

 private:
  bool may_narrow(const Tensor& weight) const {
    return half_precision_ && weight.type == DataType::kFloat32 && weight.why_wide.empty() &&
           element_count(weight.shape).offset() >= kLargeWeightElements && rows_fit_half(weight);
  }

  // Notes a large table that has a row for each column of the product.
  void tie(const Node& product, const Expr& source) {
    if (source.op() != Op::kLoad) return;
    const Expr packed = product.as<Contract>()->rhs;
    const Tensor& table = graph_.tensors[source.id()];
    const GemmLoops gemm = GemmLoops::of(product);
    const Index loops{gemm.n, gemm.k};
    const Shape shape = extents_of(loops);
    if (table.role != Role::kConstant || table.shape != shape || source.dims() != loops ||
        element_count(shape).offset() < kLargeWeightElements ||
        (graph_.tensors[packed.id()].storage != table.storage && !may_narrow(table))) {
      return;
    }
    ties_.push_back({source.id(), [=](const Dim& offset) { return Rewriter().bind_flat(loops, offset)(packed); }});
  }

  // An embedding table is narrowed. A depthwise filter is turned so that the innermost loop walks it in order.
  std::optional<Expr> repacked(const Node& node, const Expr& load) {
    const Tensor source = graph_.tensors[load.id()];
    if (source.role != Role::kConstant) return std::nullopt;
    const bool narrows = may_narrow(source);

    std::vector<int> order = source.axis_order;
    const Dim fastest = innermost(node.kept);
    if (node.as<Reduce>() && fastest != 0 &&
        std::ranges::any_of(node.loads(), [&](const Expr& other) { return is_windowed(other, node); })) {
      std::ranges::stable_partition(order, [&](int axis) { return !load.dims()[axis].depends_on(fastest); });
    }
    if (!narrows && order == source.axis_order) return std::nullopt;

    const TensorId copy = add_folded(graph_, node, source.shape, graph_.load(load.id(), variables_over(source.shape)),
                                     narrows ? DataType::kFloat16 : source.type);
    graph_.tensors[copy].type = source.type;
    graph_.tensors[copy].axis_order = order;
    return graph_.load(copy, load.dims());
  }

  Graph& graph_;
  const DeviceProfile& profile_;
  bool half_precision_;
  std::vector<Tie> ties_;
};

}  // namespace

void pack_weights(Graph& graph, const DeviceProfile& profile, bool half_precision) {
  graph.phase = Phase::kPacked;
  Packer packer(graph, profile, half_precision);
  // The copies join the nodes that run once.
  const auto first = put_folded_nodes_first(graph);
  std::vector<Node> every_run(std::make_move_iterator(first), std::make_move_iterator(graph.nodes.end()));
  graph.nodes.erase(first, graph.nodes.end());
  for (Node& node : every_run) packer.pack_operand(node);
  for (Node& node : every_run) packer.redirect_loads(node);
  std::ranges::move(every_run, std::back_inserter(graph.nodes));
}

}  // namespace pumice::passes
