// fp16 GEMM in registers, with a packed weight, on matrix units whose layout is unknown.
#include "kernels/gemm/registers/register_gemm.h"

namespace pumice::kernels::gemm {
namespace {

using enum Digit::Of;

// The lanes that store one row of a fragment, which is two instructions wide.
int column_lanes(const MatrixShape& matrix) { return 2 * matrix.n / RegisterGemm::kVectorColumns; }

class CoopmatDirect : public RegisterGemm {
 public:
  CoopmatDirect(const DeviceProfile& profile, const Operands& operands, const MatrixShape& matrix)
      : RegisterGemm({.name = "coopmat_direct",
                      .fragment = {matrix.m, 2 * matrix.n, 2 * matrix.k},
                      .subtile_threads = profile.subgroup_size,
                      .chunk_elements = 8,
                      .tuning = &Architecture::Gemm::coopmat_direct,
                      .can_sum_rows = true},
                     {.row_lanes = profile.subgroup_size / column_lanes(matrix), .row_run = 1}, profile, operands),
        matrix_(matrix) {}

  PackedLayout packed_layout() const override {
    const MatrixShape fragment = traits().fragment;
    return {
        {kN, fragment.n},    {kK, fragment.k},    // Which fragment.
        {kK, matrix_.k, 2},                       // Which half of the K step.
        {kN, 1, fragment.n}, {kK, 1, matrix_.k},  // Its two matrices, column-major.
    };
  }

 private:
  // The padding puts neighbouring rows in different banks. Rows of sums are stored 32 bytes at a time.
  int lhs_pitch(const GemmTile& tile) const { return elements(tile).k / traits().chunk_elements + 1; }
  int band_pitch(const GemmTile& tile) const { return tile.fragments.n * column_lanes(matrix_) + 2; }

  SharedLayout shared_layout(const GemmTile& tile) const override {
    const int subtiles = tile.subtiles.m * tile.subtiles.n * tile.subtiles.k;
    return {.buffer_chunks = elements(tile).m * lhs_pitch(tile), .sum_chunks = subtiles * matrix_.m * band_pitch(tile)};
  }

  int code_length() const override { return 1; }

  std::string_view prepare(ShaderWriter& shader, const GemmTile& tile, const Axes& /*axes*/,
                           Holes& /*holes*/) const override {
    shader.use_matrices();
    shader.define({{"MATRIX_N", matrix_.n},
                   {"MATRIX_K", matrix_.k},
                   {"LHS_PITCH", lhs_pitch(tile)},
                   {"BAND_PITCH", band_pitch(tile)}});
    return "kernels/gemm/registers/coopmat_direct.glsl";
  }

  MatrixShape matrix_;
};

}  // namespace

std::unique_ptr<const Strategy> make_coopmat_direct(const DeviceProfile& profile, const Operands& operands) {
  if (!profile.matrix || !operands.packed_rhs || operands.code_bits != 0 || operands.type != Operands::Type::kFloat16)
    return nullptr;
  // The lanes of a subgroup must cover a fragment in whole rows.
  const MatrixShape matrix = *profile.matrix;
  const int lanes = profile.subgroup_size;
  const bool can = (matrix.k == 8 || matrix.k == 16) && lanes % column_lanes(matrix) == 0 &&
                   matrix.m % (lanes / column_lanes(matrix)) == 0;
  return can ? std::make_unique<CoopmatDirect>(profile, operands, matrix) : nullptr;
}

}  // namespace pumice::kernels::gemm
