// A product of dequantised operands becomes an exact product of their codes, as signed bytes. With zero points y and z,
//
//   sum((a - y) (b - z)) = sum(a b) - z (sum(a) - depth y) - y sum(b).
//
// A weight's sum is folded, and its zero point is usually 0, so that the other sum is not needed.
#include <algorithm>
#include <array>
#include <utility>

#include "passes/passes.h"
#include "passes/quantized.h"

namespace pumice::passes {

using namespace ir;

namespace {

// Integer sums may wrap, but those that stand for floats must not.
constexpr int64_t kDeepestScaledSum = INT32_MAX / (255 * 255);
constexpr int kSignBit = -128;

// `operand` with its code as an int8, if only that varies along the depth.
std::optional<Dequantization> as_signed_bytes(const Expr& operand, const Index& depth) {
  const bool is_padded = operand.op() == Op::kBranch && operand.operands()[2].is_constant(0);
  auto match = match_dequantization(is_padded ? operand.operands()[1] : operand);
  if (!match) return std::nullopt;
  // Behind the padding's test, a scale or a zero point might be out of bounds.
  const uint64_t tested = is_padded ? operand.operands()[0].dependence().variables : 0;
  const auto varies = [&](const Expr& parameter) {
    return (parameter.dependence().variables & tested) != 0 ||
           std::ranges::any_of(depth, [&](const Dim& loop) { return parameter.depends_on(loop); });
  };
  if (varies(match->zero_point) || varies(match->scale.value_or(0))) return std::nullopt;

  if (match->code.type() == DataType::kUint8) {
    match->code = cast(match->code, DataType::kInt8) ^ kSignBit;
    match->zero_point = match->zero_point + kSignBit;
  }
  if (is_padded) match->code = branch(operand.operands()[0], match->code, cast(match->zero_point, DataType::kInt8));
  return match;
}

// `factor` times the sum of `code` over the product's depth, less `offset`.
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
  const Dim depth = element_count(extents_of(node.reduced));
  if (!a || !b || (a->scale && !proves_at_most(depth, kDeepestScaledSum))) return;

  const Expr all_zero_points = cast(Expr::size(depth), DataType::kInt32) * a->zero_point;
  Expr sum = Expr::result(0, DataType::kInt32) - scaled_sum(graph, node, b->zero_point, a->code, all_zero_points);
  sum = sum - scaled_sum(graph, node, a->zero_point, b->code, 0);
  if (a->scale) sum = cast(sum, DataType::kFloat32) * (*a->scale * *b->scale);
  node.value = replace(node.value, Expr::result(0, sum.type()), sum);
  contract = {a->code, b->code};
}

using Bytes = std::array<Expr, 4>;

// One uint32 of four bytes, the first in its low bits. What all four have in common is done once, to the word.
Expr word_of(const Graph& graph, const Bytes& bytes) {
  const auto operands = [&](size_t which) {
    Bytes parts;
    std::ranges::transform(bytes, parts.begin(), [&](const Expr& byte) { return byte.operands()[which]; });
    return parts;
  };
  const auto all = [&](auto predicate) { return std::ranges::all_of(bytes, predicate); };
  const Expr& first = bytes[0];
  if (all([&](const Expr& byte) { return byte.op() == Op::kBranch && byte.operands()[0] == first.operands()[0]; }))
    return branch(first.operands()[0], word_of(graph, operands(1)), word_of(graph, operands(2)));
  if (all([](const Expr& byte) { return byte.op() == Op::kBitXor && byte.operands()[1].is_constant(kSignBit); }))
    return word_of(graph, operands(0)) ^ 0x80808080;
  if (all([](const Expr& byte) { return byte.op() == Op::kCast && byte.operands()[0].type() == DataType::kUint8; }))
    return word_of(graph, operands(0));

  int place = 0;
  const auto is_next = [&](const Expr& byte) {
    return byte.op() == Op::kLoad && byte.id() == first.id() &&
           graph.offset_of(byte) == graph.offset_of(first) + place++;
  };
  if (all(is_next) && bit_size(graph.tensors[first.id()].storage) == 8 && exact_div(graph.offset_of(first), 4))
    return Expr::load(first.id(), DataType::kUint32, first.dims());

  Expr word = cast(0, DataType::kUint32);
  for (int i = 0; i < 4; ++i) word = word + ((cast(bytes[i], DataType::kUint32) & 255) << 8 * i);
  return word;
}

}  // namespace

void multiply_bytes(Graph& graph) {
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (node.as<Contract>()) multiply_codes(graph, node);
    graph.nodes.push_back(std::move(node));
  }
}

void pack_bytes(Graph& graph) {
  for (Node& node : graph.nodes) {
    auto* contract = node.as<Contract>();
    if (!contract || contract->lhs.type() != DataType::kInt8) continue;
    const Dim depth = extents_of(node.reduced)[0];
    const Dim word = Dim::variable(static_cast<int>(node.kept.size()), ceil_div(depth, 4));
    for (Expr* operand : {&contract->lhs, &contract->rhs}) {
      Bytes bytes;
      for (int i = 0; i < 4; ++i)
        bytes[i] = branch(below(word * 4 + i, depth), Rewriter(node.reduced, {word * 4 + i})(*operand), 0);
      *operand = word_of(graph, bytes);
    }
    node.reduced = {word};
  }
}

}  // namespace pumice::passes
