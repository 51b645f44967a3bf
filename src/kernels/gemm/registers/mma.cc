// fp16 GEMM in registers, with a weight of halves or of 4-bit or 8-bit codes.
#include <algorithm>

#include "ir/loops.h"
#include "kernels/gemm/gemv/mma_gemv_kernel.h"
#include "kernels/gemm/registers/fragment_order.h"
#include "kernels/gemm/registers/register_gemm.h"

namespace pumice::kernels::gemm {
namespace {

using enum Digit::Of;

// Neighbours along K lie half a word apart, so that one mask picks out a pair of them as two halves.
ir::Dim shift_of(const ir::Dim& k, int bits) { return floor_div(mod(k, 32 / bits), 2) * bits + mod(k, 2) * 16; }

class HalfMma : public RegisterGemm {
 public:
  HalfMma(const FragmentOrder& order, const DeviceProfile& profile, const Operands& operands)
      : RegisterGemm({.name = "mma",
                      .chunk_elements = kChunkHalves,
                      .tuning = &Architecture::Gemm::mma,
                      .can_sum_rows = true,
                      .must_share_lhs = !order.takes_chunks()},
                     order.partition(), profile, operands),
        order_(order) {}

  PackedLayout packed_layout() const override { return order_.by_operands(); }

  std::optional<QuantizedLayout> quantized_layout(int bits, int64_t block) const override {
    // A lane takes one scale for each of its columns.
    if (!order_.has_whole_columns() || block % order_.weight_depth() != 0) return std::nullopt;
    const int panel = traits().fragment.n;
    return QuantizedLayout{.codes = order_.by_words(32 / bits),
                           .scales = {{kN, panel}, {kK, block}, {kN, 1, panel}},
                           .zero_points = {{kN, panel}, {kK, block}, {kN, 4, panel / 4}},
                           .shift_of = shift_of};
  }

  Gemv make_gemv(const Target& target) const override {
    const bool is_empty = ir::GemmLoops::of(target.node).extents().k == 0;
    if (!order_.takes_chunks() || target.node.as<ir::Contract>()->sums_rows || is_empty) return {};
    return {make_mma_gemv_kernel(target, order_),
            std::min<int64_t>(target.architecture().gemm.max_mma_gemv_rows, traits().fragment.m)};
  }

 private:
  int code_length() const override { return 1; }

  std::string_view prepare(ShaderWriter& shader, const GemmTile& /*tile*/, const Axes& /*axes*/,
                           Holes& /*holes*/) const override {
    order_.define(shader);
    return "kernels/gemm/registers/mma.glsl";
  }

  FragmentOrder order_;
};

}  // namespace

std::unique_ptr<const Strategy> make_mma(const DeviceProfile& profile, const Operands& operands) {
  if (!operands.packed_rhs || operands.type != Operands::Type::kFloat16) return nullptr;
  const auto order = FragmentOrder::of(profile, kChunkHalves);
  return order ? std::make_unique<HalfMma>(*order, profile, operands) : nullptr;
}

}  // namespace pumice::kernels::gemm
