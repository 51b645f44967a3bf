// GEMM with no matrix units, for any operands on any device. Each thread multiplies blocks of 4 x 4.
#include "kernels/gemm/gemv/gemv_kernel.h"
#include "kernels/gemm/shared_memory/shared_memory_gemm.h"

namespace pumice::kernels::gemm {
namespace {

using enum Digit::Of;

class Simt : public SharedMemoryGemm {
 public:
  explicit Simt(const Operands& operands)
      : SharedMemoryGemm({.name = "simt",
                          .fragment = {4, 4, 4},
                          .tuning = &Architecture::Gemm::simt,
                          .takes_any_subgroup = true,
                          .packs_for_gemv = true}),
        operands_(operands) {}

  // Row-major panels, so that a chunk holds neighbouring columns.
  PackedLayout packed_layout() const override {
    const int64_t panel = operands_.n >= 32 ? 32 : 4;
    return {{kN, panel}, {kK, 1}, {kN, 1, panel}};
  }

  std::optional<QuantizedLayout> quantized_layout(int bits, int64_t block) const override {
    return gemv_code_layout(bits, block);
  }

 private:
  AlongK orientation(AlongK in_memory) const override {
    return {in_memory.lhs, operands_.packed_rhs ? operands_.code_bits != 0 : in_memory.rhs};
  }

  std::string_view prepare(ShaderWriter& shader, const GemmTile& /*tile*/) const override {
    const bool is_int8 = operands_.type == Operands::Type::kInt8;
    if (!is_int8 && operands_.type != Operands::Type::kInt32) return "kernels/gemm/shared_memory/simt_float.glsl";
    if (is_int8) shader.use_int8_dot_product();
    shader.define({{"INT8_WORDS", is_int8}});
    return "kernels/gemm/shared_memory/simt_integer.glsl";
  }

  Operands operands_;
};

}  // namespace

std::unique_ptr<const Strategy> make_simt(const DeviceProfile& /*profile*/, const Operands& operands) {
  return std::make_unique<Simt>(operands);
}

}  // namespace pumice::kernels::gemm
