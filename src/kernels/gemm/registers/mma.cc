// fp16 GEMM in registers, with a weight of halves or of 4-bit or 8-bit codes.
#include "kernels/gemm/registers/mma_layout_gemm.h"

namespace pumice::kernels::gemm {
namespace {

using enum Digit::Of;

constexpr int kStep = 32;  // The halves in a K step.

// Neighbours along K lie half a word apart, so that one mask picks out a pair of them as two halves.
ir::Dim shift_of(const ir::Dim& k, int bits) { return floor_div(mod(k, 32 / bits), 2) * bits + mod(k, 2) * 16; }

class Mma : public MmaLayoutGemm {
 public:
  Mma(const DeviceProfile& profile, const Operands& operands)
      : MmaLayoutGemm({.name = "mma", .chunk_elements = 8, .tuning = &Architecture::Gemm::mma, .can_sum_rows = true},
                      profile, operands) {}

  PackedLayout packed_layout() const override {
    return {
        {kN, kPanel}, {kK, kStep},              // Which fragment.
        {kN, 2, 2},   {kK, 4, 2},               // Which of a lane's four loads, each of which is one left operand.
        {kN, 4, 8},   {kK, 8, 4},               // Which quad, and which lane of it.
        {kK, 2, 2},   {kN, 1, 2},  {kK, 1, 2},  // Which half of the load.
    };
  }

  std::optional<QuantizedLayout> quantized_layout(int bits, int64_t block) const override {
    const PackedLayout codes{
        {kN, kPanel},      {kK, kStep},  // Which fragment.
        {kK, 4, bits / 4},               // Which of a lane's loads: it has one of 4-bit codes, or two of 8-bit ones.
        {kN, 4, 8},        {kK, 8, 4},   // Which quad, and which lane of it.
        {kN, 1, 4},                      // Which word of the load.
    };
    return QuantizedLayout{.codes = codes,
                           .scales = {{kN, kPanel}, {kK, block}, {kN, 1, kPanel}},
                           .zero_points = {{kN, kPanel}, {kK, block}, {kN, 4, 8}},
                           .shift_of = shift_of};
  }

 private:
  int code_length() const override { return 1; }

  std::string_view prepare(ShaderWriter& shader, const GemmTile& tile, const Axes& axes,
                           Holes& /*holes*/) const override {
    prepare_subtile(shader, tile, axes);
    return "kernels/gemm/registers/mma.glsl";
  }
};

}  // namespace

std::unique_ptr<const Strategy> make_mma(const DeviceProfile& profile, const Operands& operands) {
  const bool can = profile.has_mma_layout() && operands.packed_rhs && operands.type == Operands::Type::kFloat16;
  return can ? std::make_unique<Mma>(profile, operands) : nullptr;
}

}  // namespace pumice::kernels::gemm
