// GEMM of fp16 or int8 on any matrix units, which VK_KHR_cooperative_matrix loads from shared memory.
#include <algorithm>

#include "kernels/gemm/gemv/gemv_kernel.h"
#include "kernels/gemm/shared_memory/shared_memory_gemm.h"

namespace pumice::kernels::gemm {
namespace {

using enum Digit::Of;

class Coopmat : public SharedMemoryGemm {
 public:
  Coopmat(const DeviceProfile& profile, const Operands& operands, const MatrixShape& fragment)
      : SharedMemoryGemm({.name = "coopmat",
                          .fragment = fragment,
                          .subtile_threads = profile.subgroup_size,
                          .chunk_elements = operands.type == Operands::Type::kInt8 ? 4 : 8,
                          .tuning = &Architecture::Gemm::coopmat,
                          .packs_for_gemv = true}),
        is_int8_(operands.type == Operands::Type::kInt8),
        packed_rhs_(operands.packed_rhs) {}

  // Each fragment in one piece, column-major, with whole chunks in a column.
  PackedLayout packed_layout() const override {
    const int n = traits().fragment.n;
    const int k = std::max(traits().fragment.k, traits().chunk_elements);
    return {{kN, n}, {kK, k}, {kN, 1, n}, {kK, 1, k}};
  }

  std::optional<QuantizedLayout> quantized_layout(int bits, int64_t block) const override {
    return gemv_code_layout(bits, block);
  }

  TileWork work(const GemmTile& tile, double k) const override {
    TileWork work = SharedMemoryGemm::work(tile, k);
    if (is_int8_) work.multiply_adds *= 2;  // Matrix units take as long for a word of four int8s as for two halves.
    return work;
  }

 private:
  // The int8s of a word are neighbours along K, so the words of a line must be too.
  AlongK orientation(AlongK in_memory) const override {
    return {is_int8_ || in_memory.lhs, is_int8_ || packed_rhs_ || in_memory.rhs};
  }

  std::string_view prepare(ShaderWriter& shader, const GemmTile& /*tile*/) const override {
    shader.use_matrices();
    shader.define({{"INT8_WORDS", is_int8_}});
    return "kernels/gemm/shared_memory/coopmat.glsl";
  }

  bool is_int8_;
  bool packed_rhs_;
};

}  // namespace

std::unique_ptr<const Strategy> make_coopmat(const DeviceProfile& profile, const Operands& operands) {
  std::optional<MatrixShape> fragment;
  if (operands.type == Operands::Type::kFloat16) fragment = profile.matrix;
  if (operands.type == Operands::Type::kInt8) fragment = profile.int8_matrix;
  return fragment ? std::make_unique<Coopmat>(profile, operands, *fragment) : nullptr;
}

}  // namespace pumice::kernels::gemm
