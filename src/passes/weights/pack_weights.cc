// Weight prepacking: gives each GEMM a copy of its weight in the order that its strategy wants.
//
// A packed weight depends on the weight, its role and the device, and never on a free size. So every tile of every
// program reads the same copy.
#include <algorithm>
#include <utility>

#include "ir/loops.h"
#include "ir/rewrite.h"
#include "kernels/gemm/strategy.h"
#include "passes/analysis.h"
#include "passes/edits.h"
#include "passes/passes.h"
#include "passes/quantized/dequantization.h"
#include "passes/weights/pack_codes.h"
#include "passes/weights/packed_layout.h"
#include "passes/weights/tables.h"

namespace pumice::passes {

using namespace ir;

namespace {

// A large table that has a row for each column of the GEMM, as a tied embedding has, can be read from the packed copy.
std::optional<Tie> tie_of(const Graph& graph, const Node& gemm, const Expr& source, bool half_precision) {
  if (source.op() != Op::kLoad) return std::nullopt;
  const Expr packed = gemm.as<Contract>()->rhs;
  const Tensor& table = graph.tensors[source.id()];
  const GemmLoops all = GemmLoops::of(gemm);
  const Index loops{all.n, all.k};
  if (table.role != Role::kConstant || table.shape != extents_of(loops) || source.dims() != loops || !is_large(table))
    return std::nullopt;
  if (graph.tensors[packed.id()].storage != table.storage && !(half_precision && may_narrow(table)))
    return std::nullopt;
  return Tie{source.id(), [=](const Dim& offset) { return Rewriter().bind_flat(loops, offset)(packed); }};
}

std::vector<Tie> pack_rhs(Graph& graph, Node& gemm, const DeviceProfile& profile, bool half_precision) {
  Contract& contract = *gemm.as<Contract>();
  if (is_quantized_weight(graph, contract.rhs)) return pack_codes(graph, gemm, profile);
  const auto strategy = kernels::gemm::strategy_once_packed(profile, gemm);
  const Expr source = contract.rhs;
  contract.packed_rhs = true;
  contract.rhs =
      pack(graph, gemm, strategy->packed_layout(), source, contract.half_operands ? DataType::kFloat16 : source.type());
  const auto tie = tie_of(graph, gemm, source, half_precision);
  return tie ? std::vector{*tie} : std::vector<Tie>();
}

}  // namespace

void pack_weights(Graph& graph, const DeviceProfile& profile, bool half_precision) {
  graph.phase = Phase::kPacked;
  // The copies join the nodes that run once.
  const auto first = put_folded_nodes_first(graph);
  std::vector<Node> every_run(std::make_move_iterator(first), std::make_move_iterator(graph.nodes.end()));
  graph.nodes.erase(first, graph.nodes.end());

  std::vector<Tie> ties;
  for (Node& node : every_run) {
    if (!node.as<Contract>() || !has_fixed_weight(graph, node)) continue;
    std::ranges::move(pack_rhs(graph, node, profile, half_precision), std::back_inserter(ties));
  }
  for (Node& node : every_run) redirect_tables(graph, node, ties, half_precision);
  std::ranges::move(every_run, std::back_inserter(graph.nodes));
}

}  // namespace pumice::passes
