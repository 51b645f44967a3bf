// A product of dequantised operands becomes an exact product of their codes, as signed bytes. With zero points y and z,
//
//   sum((a - y) (b - z)) = sum(a b) - z (sum(a) - k y) - y sum(b).
//
// A weight's sum is folded, and its zero point is usually 0, so that the other sum is not needed.
#include <algorithm>
#include <array>
#include <utility>

#include "passes/passes.h"
#include "passes/quantized/dequantization.h"

namespace pumice::passes {

using namespace ir;

namespace {

// The sums of an integer operator may wrap, as its definition allows. Those that are scaled to floats must not.
constexpr int64_t kDeepestScaledSum = INT32_MAX / (255 * 255);

// `operand` with its code as an int8, if only that varies along K.
std::optional<Dequantization> as_signed_bytes(const Expr& operand, const Index& k) {
  const bool is_padded = operand.op() == Op::kBranch && operand.operands()[2].is_constant(0);
  auto match = match_dequantization(is_padded ? operand.operands()[1] : operand);
  if (!match) return std::nullopt;
  // Behind the padding's test, a scale or a zero point might be out of bounds.
  const uint64_t tested = is_padded ? operand.operands()[0].dependence().variables : 0;
  const auto varies = [&](const Expr& parameter) {
    return (parameter.dependence().variables & tested) != 0 ||
           std::ranges::any_of(k, [&](const Dim& loop) { return parameter.depends_on(loop); });
  };
  if (varies(match->zero_point) || varies(match->scale.value_or(0))) return std::nullopt;

  if (match->code.type() == DataType::kUint8) {
    match->code = cast(match->code, DataType::kInt8) ^ kSignBit;
    match->zero_point = match->zero_point + kSignBit;
  }
  if (is_padded) match->code = branch(operand.operands()[0], match->code, cast(match->zero_point, DataType::kInt8));
  return match;
}

// `factor` times the sum of `code` over the product's K, less `offset`.
Expr scaled_sum(Graph& graph, const Node& product, const Expr& factor, const Expr& code, const Expr& offset) {
  if (factor.is_constant(0)) return factor;
  Index lines = product.kept;
  std::erase_if(lines, [&](const Dim& loop) { return !code.depends_on(loop); });
  const TensorId sums = graph.add_tensor(DataType::kInt32, extents_of(lines));
  graph.nodes.push_back({.origins = product.origins,
                         .kept = lines,
                         .reduced = product.reduced,
                         .primitive = Reduce{{{Op::kAdd, cast(code, DataType::kInt32)}}},
                         .output = sums,
                         .position = lines,
                         .value = Expr::result(0, DataType::kInt32),
                         .loop = product.loop});
  return factor * (graph.load(sums, lines) - offset);
}

void multiply_codes(Graph& graph, Node& node) {
  Contract& contract = *node.as<Contract>();
  const auto a = as_signed_bytes(contract.lhs, node.reduced);
  const auto b = as_signed_bytes(contract.rhs, node.reduced);
  const Dim k = element_count(extents_of(node.reduced));
  if (!a || !b || (a->scale && !proves_at_most(k, kDeepestScaledSum))) return;

  const Expr all_zero_points = cast(Expr::size(k), DataType::kInt32) * a->zero_point;
  Expr sum = Expr::result(0, DataType::kInt32) - scaled_sum(graph, node, b->zero_point, a->code, all_zero_points);
  sum = sum - scaled_sum(graph, node, a->zero_point, b->code, 0);
  if (a->scale) sum = cast(sum, DataType::kFloat32) * (*a->scale * *b->scale);
  node.value = replace(node.value, Expr::result(0, sum.type()), sum);
  contract = {a->code, b->code};
}

}  // namespace

void multiply_int8s(Graph& graph) {
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (node.as<Contract>() && !node.as<Contract>()->groups) multiply_codes(graph, node);
    graph.nodes.push_back(std::move(node));
  }
}

}  // namespace pumice::passes
