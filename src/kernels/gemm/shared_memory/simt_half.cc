// GEMM of halves with no matrix units. Three strategies keep them as halves in shared memory, in pairs along K, and
// differ in the instruction that multiplies a pair.
#include <algorithm>

#include "kernels/gemm/gemv/gemv_kernel.h"
#include "kernels/gemm/shared_memory/shared_memory_gemm.h"

namespace pumice::kernels::gemm {
namespace {

using enum Digit::Of;

constexpr int kChunk = 8;
// The products that a partial sum in fp16 takes. Its roundings then add about twice the error that those of the
// operands and the result do, and moving it to fp32 adds an eighth to the instructions.
constexpr int kHalfSumLength = 32;

enum class Multiplier : uint8_t { kFloats, kDotProduct, kPackedHalves };

class SimtHalf : public SharedMemoryGemm {
 public:
  SimtHalf(std::string_view name, Multiplier multiplier)
      : SharedMemoryGemm({.name = name,
                          .fragment = {4, 4, kChunk},
                          .chunk_elements = kChunk,
                          .tuning = multiplier == Multiplier::kPackedHalves ? &Architecture::Gemm::simt_packed
                                                                            : &Architecture::Gemm::simt_half,
                          .takes_any_subgroup = true,
                          .packs_for_gemv = true,
                          .sums_in_halves = multiplier == Multiplier::kPackedHalves}),
        multiplier_(multiplier) {}

  // Column-major blocks, with 64 bytes of each column.
  PackedLayout packed_layout() const override { return {{kN, 8}, {kK, 32}, {kN, 1, 8}, {kK, 1, 32}}; }

  std::optional<QuantizedLayout> quantized_layout(int bits, int64_t block) const override {
    return gemv_code_layout(bits, block);
  }

  int shared_bytes(const GemmVariant& variant) const override {
    return SharedMemoryGemm::shared_bytes(variant) + (traits().sums_in_halves ? kChunkBytes : 0);  // half_range.glsl
  }

  TileWork work(const GemmTile& tile, double k) const override {
    TileWork work = SharedMemoryGemm::work(tile, k);
    if (multiplier_ == Multiplier::kDotProduct) work.multiply_adds /= 2;
    const MatrixShape size = elements(tile);
    const double rows = tile.fragments.m * traits().fragment.m;
    const double columns = tile.fragments.n * traits().fragment.n;
    // The loads from shared memory, which weigh more the smaller the subtile is.
    work.private_bytes = (rows + columns) * tile.subtiles.m * tile.subtiles.n * k * kChunkBytes / kChunk;
    const double prefetched = 1.0 * (size.m + size.n) * size.k / kChunk / threads(tile);
    work.operand_registers = (prefetched + columns + traits().fragment.m) * kChunkRegisters;
    if (multiplier_ == Multiplier::kFloats) work.operand_registers += 2 * (rows + columns);
    if (multiplier_ == Multiplier::kPackedHalves) work.operand_registers += rows * columns + prefetched;
    return work;
  }

 private:
  AlongK orientation(AlongK /*in_memory*/) const override { return {true, true}; }

  std::string_view prepare(ShaderWriter& shader, const GemmTile& tile) const override {
    shader.use(ir::DataType::kFloat16);
    if (multiplier_ == Multiplier::kPackedHalves) {
      shader.define({{"K_TILES_PER_BLOCK", std::max(2 * kHalfSumLength / (tile.fragments.k * kChunk), 1)}});
      return "kernels/gemm/shared_memory/simt_packed.glsl";
    }
    shader.define({{"DOT_PRODUCT", multiplier_ == Multiplier::kDotProduct}});
    return "kernels/gemm/shared_memory/simt_half.glsl";
  }

  Multiplier multiplier_;
};

std::unique_ptr<const Strategy> make(bool can, const Operands& operands, std::string_view name, Multiplier multiplier) {
  return can && operands.type == Operands::Type::kFloat16 ? std::make_unique<SimtHalf>(name, multiplier) : nullptr;
}

}  // namespace

std::unique_ptr<const Strategy> make_simt_dot(const DeviceProfile& profile, const Operands& operands) {
  return make(profile.float16_dot_product, operands, "simt_dot", Multiplier::kDotProduct);
}

// A sum that is rounded towards zero would drift, and would hide its overflow by stopping at the largest half.
std::unique_ptr<const Strategy> make_simt_packed(const DeviceProfile& profile, const Operands& operands) {
  const bool has_arithmetic = profile.float16_arithmetic && profile.rounds_half_to_even;
  // Sums of 8-bit codes outgrow the digits of a half at once, so they would no longer be exact.
  return make(has_arithmetic && !operands.needs_float_sums && operands.code_bits != 8, operands, "simt_packed",
              Multiplier::kPackedHalves);
}

std::unique_ptr<const Strategy> make_simt_half(const DeviceProfile& profile, const Operands& operands) {
  return make(profile.float16, operands, "simt_half", Multiplier::kFloats);
}

}  // namespace pumice::kernels::gemm
