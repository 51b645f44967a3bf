#include "passes/pack_codes.h"

#include <optional>

#include "base/numbers.h"
#include "ir/codes.h"
#include "ir/rewrite.h"
#include "passes/quantized.h"

namespace pumice::passes {

using namespace ir;
using enum Digit::Of;

namespace {

constexpr int64_t kStep = 32;  // The columns of a fragment, and the depth of a step.

Expr as_word(const Expr& value) { return cast(value, DataType::kUint32); }

// The longest run of depths over which `parameters` stay the same, if it is whole chunks.
std::optional<int64_t> block_of(const Expr& parameters, const Dim& depth) {
  const int64_t extent = extents_of({depth})[0].offset();
  if (!parameters.depends_on(depth)) return round_up(extent, kStep);
  for (int64_t block = 256; block >= 8; block /= 2) {
    const Dim inside = Dim::variable(kMaxVariables - 1, block);
    const Dim first = Dim::variable(kMaxVariables - 2, ceil_div(extent, block)) * block;
    if (!Rewriter({depth}, {first + inside})(parameters).depends_on(inside)) return block;
  }
  return std::nullopt;
}

// Neighbours along the depth lie half a word apart, so that one mask picks out a pair of halves.
Dim shift_of(const Dim& depth, int bits) { return floor_div(mod(depth, 32 / bits), 2) * bits + mod(depth, 2) * 16; }

// Past the depth each code is the zero point, which decodes to 0 whatever the scale.
Expr pack_words(Graph& graph, Node product, const Expr& code, const Expr& zero_point, int bits) {
  const Dim depth = product.reduced[0];
  const int64_t extent = extents_of({depth})[0].offset();
  const Dim padded = product.reduced[0] = Dim::variable(depth.as_atom()->id, round_up(extent, kStep));
  const Expr padding = Rewriter({depth}, {min(padded, extent - 1)})(zero_point);
  Expr word = as_word(0);
  for (int i = 0; i < 32 / bits; ++i) {
    const Expr own = branch(below(padded + i, extent), Rewriter({depth}, {padded + i})(code), padding);
    word = word | as_word(own) << static_cast<double>(shift_of(i, bits).offset());
  }
  const std::vector<Digit> digits{{kColumn, kStep}, {kDepth, kStep}, {kDepth, 4, bits / 4},
                                  {kColumn, 4, 8},  {kDepth, 8, 4},  {kColumn, 1, 4}};
  return Rewriter({padded}, {depth})(pack(graph, product, digits, word, DataType::kUint32));
}

Expr pack_zero_points(Graph& graph, const Node& product, const Expr& zero_point, int64_t block) {
  const Dim& column = product.kept[2];
  Expr word = as_word(0);
  for (int i = 0; i < 4; ++i)
    word = word | as_word(Rewriter({column}, {min(column + i, extents_of({column})[0] - 1)})(zero_point)) << 8 * i;
  return pack(graph, product, {{kColumn, kStep}, {kDepth, block}, {kColumn, 4, 8}}, word, DataType::kUint32, kStep);
}

// If the codes come from rows of bytes, one for each column, those bytes can be put together again.
std::optional<Tie> tie_of(const Graph& graph, const Node& product, const Expr& source, const Expr& packed, int bits) {
  const std::vector<Expr> loads = loads_in({source});
  const Index loops{product.kept[2], product.reduced[0]};
  const auto row_bytes = exact_div(extents_of(loops)[1], 8 / bits);
  if (loads.size() != 1 || !row_bytes || product.kept[0] != 0) return std::nullopt;
  const Tensor& tensor = graph.tensors[loads[0].id()];
  if (tensor.type != DataType::kUint8 || source != (bits == 8 ? loads[0] : code_in_byte(bits, loads[0], loops[1])) ||
      graph.offset_of(loads[0]) != loops[0] * *row_bytes + floor_div(loops[1], 8 / bits) ||
      element_count(tensor.shape) != extents_of(loops)[0] * *row_bytes) {
    return std::nullopt;
  }
  return Tie{loads[0].id(), [=](const Dim& offset) {
               const auto code = [&](int i) {
                 return Rewriter(loops,
                                 {floor_div(offset, *row_bytes), mod(offset, *row_bytes) * (8 / bits) + i})(packed);
               };
               return cast(bits == 8 ? code(0) : code(0) | code(1) << 4, DataType::kUint8);
             }};
}

}  // namespace

void pack_codes(Graph& graph, Node& product, std::vector<Tie>& ties) {
  Contract& contract = *product.as<Contract>();
  const bool is_rounded = contract.rhs.op() == Op::kRoundHalf;
  const auto match = match_dequantization(is_rounded ? contract.rhs.operands()[0] : contract.rhs);
  const Dim& depth = product.reduced[0];
  if (!match || depth == 0 || element_count(extents_of({product.kept[2], depth})) == 0) return;
  const int bits = significant_bits(graph, match->code);
  const auto block = block_of(*match->scale + cast(match->zero_point, DataType::kFloat32), depth);
  if (bits < 4 || !block) return;
  const int bias = is_unsigned(match->code.type()) ? 0 : 1 << (bits - 1);
  const Expr zero_point = match->zero_point + bias;
  const auto literal = zero_point.constant();
  if (literal ? literal->integer >> bits != 0 : significant_bits(graph, match->zero_point.operands()[0]) > bits) return;

  const Expr words = pack_words(graph, product, cast(match->code, DataType::kInt32) + bias, zero_point, bits);
  const Expr code = words >> as_word(Expr::size(shift_of(depth, bits))) & ((1 << bits) - 1);
  const bool has_half_scales =
      match->scale->op() == Op::kLoad && graph.tensors[match->scale->id()].storage == DataType::kFloat16;
  const Expr scale = pack(graph, product, {{kColumn, kStep}, {kDepth, *block}, {kColumn, 1, kStep}}, *match->scale,
                          has_half_scales ? DataType::kFloat16 : DataType::kFloat32, kStep);
  PackedCodes packed{.bits = bits, .block = *block, .codes = words.id(), .scales = scale.id()};
  Expr offset = zero_point;
  if (literal) {
    packed.zero_point = static_cast<int>(literal->integer);
  } else {
    const Expr four = pack_zero_points(graph, product, zero_point, *block);
    packed.zero_points = four.id();
    offset = cast(four >> as_word(Expr::size(mod(product.kept[2], 4) * 8)) & 255, DataType::kInt32);
  }
  if (auto tie = tie_of(graph, product, match->code, code, bits)) ties.push_back(*std::move(tie));
  contract.rhs = cast(cast(code, DataType::kInt32) - offset, DataType::kFloat32) * scale;
  contract.packed_rhs = true;
  contract.packed_codes = packed;
}

}  // namespace pumice::passes
