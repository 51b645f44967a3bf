// fp16 GEMM in registers on matrix units of unknown layout, with a weight of halves or of 4-bit or 8-bit codes.
#include <algorithm>

#include "kernels/gemm/gemv/gemv_kernel.h"
#include "kernels/gemm/registers/register_gemm.h"

namespace pumice::kernels::gemm {
namespace {

using enum Digit::Of;

constexpr int kStep = Partition::kStepChunks * kChunkHalves;

// No layout binds it, so lanes get whatever reads and writes memory best. A panel has a column for each lane.
Partition partition_of(const MatrixShape& matrix, int lanes) {
  return {.fragment = {matrix.m, lanes, kStep},
          .lanes = lanes,
          .instruction_k = matrix.k,
          .lhs_lanes = lanes,
          .lane_chunks = 1,
          .lhs_padding = 1,
          .row_lanes = Partition::kVectorColumns,
          .row_run = 1,
          .lane_columns = Partition::kVectorColumns};
}

class OpaqueMma : public RegisterGemm {
 public:
  OpaqueMma(const MatrixShape& matrix, const DeviceProfile& profile, const Operands& operands)
      : RegisterGemm({.name = "mma_opaque",
                      .chunk_elements = kChunkHalves,
                      .tuning = &Architecture::Gemm::mma_opaque,
                      .can_sum_rows = true,
                      .packs_for_gemv = true},
                     partition_of(matrix, profile.subgroup_size), profile, operands),
        matrix_(matrix) {}

  // The lanes take turns, a chunk of their column at a time.
  PackedLayout packed_layout() const override {
    const int panel = traits().fragment.n;
    return {
        {kN, panel}, {kK, kStep}, {kK, kChunkHalves, Partition::kStepChunks}, {kN, 1, panel}, {kK, 1, kChunkHalves}};
  }

  std::optional<QuantizedLayout> quantized_layout(int bits, int64_t block) const override {
    return block % kStep == 0 ? gemv_code_layout(bits, block) : std::nullopt;
  }

  // Each subtile passes all of its columns through shared memory.
  TileWork work(const GemmTile& tile, double k) const override {
    TileWork work = RegisterGemm::work(tile, k);
    work.converted_elements = k * elements(tile).n * tile.subtiles.m;
    return work;
  }

 private:
  int code_length() const override { return 1; }

  // In each subgroup's own part of shared memory, as mma_opaque.glsl lays it out: during the main loop, and afterwards.
  int operand_chunks(const GemmTile& tile) const {
    const int rows = tile.shares_lhs ? 0 : tile.fragments.m * matrix_.m;
    return traits().fragment.n * (matrix_.k / kChunkHalves | 1) + rows * (Partition::kStepChunks | 1);
  }
  int sum_chunks() const { return matrix_.m * (traits().fragment.n / 4 | 1); }

  int staging_chunks(const GemmTile& tile) const {
    return std::max(operand_chunks(tile), tile.shares_lhs ? 0 : sum_chunks());
  }

  int least_shared_chunks(const GemmTile& tile) const override {
    const int subgroups = threads(tile) / partition().lanes;
    return std::max(2 * buffer_chunks(tile) + subgroups * staging_chunks(tile), subgroups * sum_chunks());
  }

  std::string_view prepare(ShaderWriter& shader, const GemmTile& tile, const Axes& /*axes*/,
                           Holes& /*holes*/) const override {
    shader.use_matrices();
    partition().define(shader);
    shader.define({{"LANES", partition().lanes},
                   {"WIDTH", partition().lanes / matrix_.n},
                   {"DEPTH", kStep / matrix_.k},
                   {"STAGING_CHUNKS", staging_chunks(tile)}});
    return "kernels/gemm/registers/mma_opaque.glsl";
  }

  MatrixShape matrix_;
};

}  // namespace

std::unique_ptr<const Strategy> make_mma_opaque(const DeviceProfile& profile, const Operands& operands) {
  if (!profile.matrix || !operands.packed_rhs || operands.type != Operands::Type::kFloat16) return nullptr;
  const auto [m, n, k] = *profile.matrix;
  const int lanes = profile.subgroup_size;
  // Up to eight rows of lhs are fetched at a time.
  const bool fills_fragment = m % 8 == 0 && lanes % std::max(n, Partition::kVectorColumns) == 0 &&
                              kGemvCodePanel % lanes == 0 && k % kChunkHalves == 0 && kStep % k == 0;
  return fills_fragment ? std::make_unique<OpaqueMma>(*profile.matrix, profile, operands) : nullptr;
}

}  // namespace pumice::kernels::gemm
