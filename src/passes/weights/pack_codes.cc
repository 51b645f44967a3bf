#include "passes/weights/pack_codes.h"

#include <optional>

#include "base/numbers.h"
#include "ir/codes.h"
#include "ir/loops.h"
#include "ir/rewrite.h"
#include "ir/selection.h"
#include "kernels/gemm/gemv/gemv_kernel.h"
#include "passes/analysis.h"
#include "passes/quantized/dequantization.h"

namespace pumice::passes {

using namespace ir;
using kernels::gemm::QuantizedLayout;
using kernels::gemm::Strategy;
using kernels::gemm::strategy_once_packed;

namespace {

constexpr int64_t kShortestBlock = 8;  // The codes that a thread decodes at a time.
constexpr int64_t kLongestBlock = 256;

Expr as_word(const Expr& value) { return cast(value, DataType::kUint32); }

// The longest run along K over which `parameters` stay the same.
std::optional<int64_t> block_of(const Expr& parameters, const Dim& k, int64_t k_step) {
  const int64_t extent = extent_of(k).offset();
  if (!parameters.depends_on(k)) return round_up(extent, k_step);
  for (int64_t block = kLongestBlock; block >= kShortestBlock; block /= 2) {
    const StripMined blocks(ceil_div(extent, block), block);
    if (!Rewriter({k}, {blocks.index})(parameters).depends_on(blocks.inner)) return block;
  }
  return std::nullopt;
}

// Past the end of K each code is the zero point, which decodes to 0 whatever the scale.
Expr pack_words(Graph& graph, Node gemm, const QuantizedLayout& layout, int64_t k_step, const Expr& code,
                const Expr& zero_point, int bits) {
  GemmLoops loops = GemmLoops::of(gemm);
  const Dim k = loops.k;
  const int64_t extent = extent_of(k).offset();
  const Dim padded = loops.k = Dim::variable(k.as_atom()->id, round_up(extent, k_step));
  loops.assign_to(gemm);
  const Expr padding = Rewriter({k}, {min(padded, extent - 1)})(zero_point);
  Expr word = as_word(0);
  for (int i = 0; i < 32 / bits; ++i) {
    const Expr own = branch(below(padded + i, extent), Rewriter({k}, {padded + i})(code), padding);
    word = word | as_word(own) << static_cast<double>(layout.shift_of(i, bits).offset());
  }
  return Rewriter({padded}, {k})(pack(graph, gemm, layout.codes, word, DataType::kUint32));
}

// Those of four columns from `n` on, the first in the low bits.
Expr four_zero_points(const Expr& zero_point, const Dim& n) {
  Expr word = as_word(0);
  for (int i = 0; i < 4; ++i) word = word | as_word(Rewriter({n}, {min(n + i, extent_of(n) - 1)})(zero_point)) << 8 * i;
  return word;
}

// If the codes come from a table of bytes with a row for each column, its bytes can be put together again from
// `packed`.
std::optional<Tie> tie_of(const Graph& graph, const GemmLoops& loops, const Expr& source, const Expr& packed,
                          int bits) {
  const std::vector<Expr> loads = loads_in({source});
  const int per_byte = 8 / bits;
  const auto row_bytes = exact_div(extent_of(loops.k), per_byte);
  if (loads.size() != 1 || !row_bytes || loops.batch != 0) return std::nullopt;
  const Tensor& tensor = graph.tensors[loads[0].id()];
  if (tensor.type != DataType::kUint8 || source != (bits == 8 ? loads[0] : code_in_byte(bits, loads[0], loops.k)) ||
      graph.offset_of(loads[0]) != loops.n * *row_bytes + floor_div(loops.k, per_byte) ||
      element_count(tensor.shape) != extent_of(loops.n) * *row_bytes) {
    return std::nullopt;
  }
  return Tie{loads[0].id(), [=](const Dim& offset) {
               const auto code = [&](int i) {
                 return Rewriter({loops.n, loops.k},
                                 {floor_div(offset, *row_bytes), mod(offset, *row_bytes) * per_byte + i})(packed);
               };
               return cast(bits == 8 ? code(0) : code(0) | code(1) << 4, DataType::kUint8);
             }};
}

// The same for a table of scales with a row for each column.
std::optional<Tie> tie_of_scales(const Graph& graph, const GemmLoops& loops, const Expr& source, const Expr& packed,
                                 int64_t block) {
  const auto blocks = exact_div(extent_of(loops.k), block);
  if (source.op() != Op::kLoad || !blocks || loops.batch != 0 ||
      graph.offset_of(source) != loops.n * *blocks + floor_div(loops.k, block) ||
      element_count(graph.tensors[source.id()].shape) != extent_of(loops.n) * *blocks) {
    return std::nullopt;
  }
  return Tie{source.id(), [=](const Dim& offset) {
               return Rewriter({loops.n, loops.k}, {floor_div(offset, *blocks), mod(offset, *blocks) * block})(packed);
             }};
}

std::optional<Dequantization> match_weight(const Node& gemm) {
  const Expr& weight = gemm.as<Contract>()->rhs;
  return match_dequantization(weight.op() == Op::kRoundHalf ? weight.operands()[0] : weight);
}

int64_t k_step_of(const Strategy& strategy) {
  return strategy.traits().packs_for_gemv ? kernels::gemm::kGemvCodeAlignment : strategy.traits().fragment.k;
}

// Packed codes are unsigned.
int bias_of(const Expr& code, int bits) { return is_unsigned(code.type()) ? 0 : 1 << (bits - 1); }

// How a quantised weight is packed, and for whom.
struct Packing {
  CodeFormat format;
  std::unique_ptr<const Strategy> strategy;
};

std::optional<Packing> packing_of(const Graph& graph, const Node& gemm, const DeviceProfile& profile) {
  const auto match = match_weight(gemm);
  const GemmLoops loops = GemmLoops::of(gemm);
  if (!match || loops.k == 0 || element_count(extents_of({loops.n, loops.k})) == 0) return std::nullopt;
  const int bits = significant_bits(graph, match->code);
  const auto block_for = [&](const Strategy& strategy) {
    return block_of(*match->scale + cast(match->zero_point, DataType::kFloat32), loops.k, k_step_of(strategy));
  };
  // The strategy for a weight of values may leave such codes to a slower one.
  const auto block = block_for(*strategy_once_packed(profile, gemm));
  if (bits < 4 || !block) return std::nullopt;
  auto strategy = strategy_once_packed(profile, gemm, bits, *block);

  const auto literal = (match->zero_point + bias_of(match->code, bits)).constant();
  if (literal ? literal->integer >> bits != 0 : significant_bits(graph, match->zero_point.operands()[0]) > bits)
    return std::nullopt;
  const CodeFormat format{bits, block_for(*strategy).value(),
                          literal ? std::optional(static_cast<int>(literal->integer)) : std::nullopt};
  return Packing{format, std::move(strategy)};
}

}  // namespace

std::optional<CodeFormat> packed_format(const Graph& graph, const Node& gemm, const DeviceProfile& profile) {
  const auto packing = packing_of(graph, gemm, profile);
  return packing ? std::optional(packing->format) : std::nullopt;
}

bool will_be_packed(const Graph& graph, const Node& gemm, const DeviceProfile& profile) {
  return has_fixed_weight(graph, gemm) &&
         (!is_quantized_weight(graph, gemm.as<Contract>()->rhs) || packed_format(graph, gemm, profile));
}

std::vector<Tie> pack_codes(Graph& graph, Node& gemm, const DeviceProfile& profile) {
  const auto packing = packing_of(graph, gemm, profile);
  if (!packing) return {};
  const auto [bits, block, literal] = packing->format;
  const Strategy& strategy = *packing->strategy;
  Contract& contract = *gemm.as<Contract>();
  const GemmLoops loops = GemmLoops::of(gemm);
  const auto match = match_weight(gemm);
  const auto layout = strategy.quantized_layout(bits, block);
  const int64_t k_step = k_step_of(strategy);
  const int bias = bias_of(match->code, bits);
  const Expr zero_point = match->zero_point + bias;

  const Expr words =
      pack_words(graph, gemm, *layout, k_step, cast(match->code, DataType::kInt32) + bias, zero_point, bits);
  const Expr code = words >> as_word(Expr::size(layout->shift_of(loops.k, bits))) & ((1 << bits) - 1);
  const bool has_half_scales = !match->scale->constant() && is_always_half(*match->scale, gemm, graph);
  const Expr scale = pack(graph, gemm, layout->scales, *match->scale,
                          has_half_scales ? DataType::kFloat16 : DataType::kFloat32, k_step);
  PackedCodes packed{.bits = bits, .block = block, .codes = words.id(), .scales = scale.id()};
  Expr offset = zero_point;
  if (literal) {
    packed.zero_point = *literal;
  } else {
    const Expr four =
        pack(graph, gemm, layout->zero_points, four_zero_points(zero_point, loops.n), DataType::kUint32, k_step);
    packed.zero_points = four.id();
    offset = cast(four >> as_word(Expr::size(mod(loops.n, 4) * 8)) & 255, DataType::kInt32);
  }
  contract.rhs = cast(cast(code, DataType::kInt32) - offset, DataType::kFloat32) * scale;
  contract.packed_rhs = true;
  contract.packed_codes = packed;

  std::vector<Tie> ties;
  for (const auto& tie :
       {tie_of(graph, loops, match->code, code, bits), tie_of_scales(graph, loops, *match->scale, scale, block)}) {
    if (tie) ties.push_back(*tie);
  }
  return ties;
}

}  // namespace pumice::passes
