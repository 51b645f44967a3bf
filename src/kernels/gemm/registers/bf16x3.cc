// fp32 GEMM in registers, with each float as three bfloat16s. bf16x3.glsl explains the arithmetic.
#include <algorithm>

#include "kernels/gemm/registers/fragment_order.h"
#include "kernels/gemm/registers/register_gemm.h"

namespace pumice::kernels::gemm {
namespace {

constexpr int kChunkElements = 4;

class Bf16x3 : public RegisterGemm {
 public:
  Bf16x3(const FragmentOrder& order, const DeviceProfile& profile, const Operands& operands)
      : RegisterGemm({.name = "bf16x3", .chunk_elements = kChunkElements, .tuning = &Architecture::Gemm::bf16x3},
                     order.partition(), profile, operands),
        order_(order) {}

  // The weight stays in fp32, and is converted as it is multiplied.
  PackedLayout packed_layout() const override { return order_.by_columns(); }

  int shared_bytes(const GemmVariant& variant) const override {
    return RegisterGemm::shared_bytes(variant) + low_parts(variant.tile) * kChunkBytes / 2;
  }

 private:
  // One for each chunk of the double buffer. GLSL has no empty arrays.
  int low_parts(const GemmTile& tile) const { return std::max(2 * buffer_chunks(tile), 1); }

  int code_length() const override { return 8; }

  // One iteration is so long that copying registers after it costs little.
  int unroll_factor(const GemmTile& /*tile*/) const override { return 1; }

  // The code that computes and stores a vector again, if its sums were lost.
  std::string_view prepare(ShaderWriter& shader, const GemmTile& tile, const Axes& axes, Holes& holes) const override {
    const ir::Contract& contract = *shader.node().as<ir::Contract>();
    order_.define(shader);
    shader.use_bfloat16();
    shader.define({{"LOW_PARTS", low_parts(tile)}});
    CodeWriter code(shader, 4);
    ir::Index index = element_arguments(code, axes.of_result());
    index.push_back(code.argument("k", axes.k.extent()));
    Point point(code, std::array{axes.batch, axes.m, axes.n, axes.k}, index);
    code.assign("left", point(contract.lhs));
    code.assign("right", point(contract.rhs));
    holes["operands"] = code.finish();
    holes["finish_one"] = write_epilogue(shader, contract.result(), 4, axes.of_result());
    return "kernels/gemm/registers/bf16x3.glsl";
  }

  FragmentOrder order_;
};

}  // namespace

std::unique_ptr<const Strategy> make_bf16x3(const DeviceProfile& profile, const Operands& operands) {
  if (!profile.fast_bfloat16 || !operands.packed_rhs || operands.type != Operands::Type::kFloat32) return nullptr;
  const auto order = FragmentOrder::of(profile, kChunkElements);
  if (!order || !order->has_whole_columns() || order->fragment().k != order->mma().shape.k) return nullptr;
  // A weight far smaller than a fragment would be mostly padding.
  const bool fills_fragments = operands.n >= order->fragment().n / 2 && operands.k >= order->fragment().k;
  return fills_fragments ? std::make_unique<Bf16x3>(*order, profile, operands) : nullptr;
}

}  // namespace pumice::kernels::gemm
