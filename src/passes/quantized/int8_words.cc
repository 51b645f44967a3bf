#include "passes/quantized/int8_words.h"

#include <algorithm>
#include <array>

#include "ir/loops.h"
#include "passes/quantized/dequantization.h"

namespace pumice::passes {

using namespace ir;

namespace {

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

void group_int8s(const Graph& graph, Node& gemm) {
  Contract& contract = *gemm.as<Contract>();
  GemmLoops loops = GemmLoops::of(gemm);
  const Dim extent = extent_of(loops.k);
  const Dim word = Dim::variable(static_cast<int>(gemm.kept.size()), ceil_div(extent, 4));
  for (Expr* operand : {&contract.lhs, &contract.rhs}) {
    Bytes bytes;
    for (int i = 0; i < 4; ++i)
      bytes[i] = branch(below(word * 4 + i, extent), Rewriter({loops.k}, {word * 4 + i})(*operand), 0);
    *operand = word_of(graph, bytes);
  }
  loops.k = word;
  loops.assign_to(gemm);
}

}  // namespace pumice::passes
