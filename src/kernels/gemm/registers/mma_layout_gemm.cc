#include "kernels/gemm/registers/mma_layout_gemm.h"

#include <algorithm>

namespace pumice::kernels::gemm {

using namespace ir;

namespace {

// The MMA layout, as codegen/mma.glsl draws it. The weight is the left operand, so a quad has columns of the result,
// and each of its lanes a pair of rows out of every eight.
constexpr int kQuads = 8;
constexpr int kQuadLanes = 4;
constexpr RegisterGemm::ResultLayout kResultLayout{.row_lanes = kQuadLanes, .row_run = 2};

Strategy::Traits with_layout(Strategy::Traits traits) {
  traits.fragment = {MmaLayoutGemm::kRows, MmaLayoutGemm::kPanel, kQuadLanes * traits.chunk_elements};
  traits.subtile_threads = kQuads * kQuadLanes;
  return traits;
}

}  // namespace

MmaLayoutGemm::MmaLayoutGemm(Traits traits, const DeviceProfile& profile, const Operands& operands)
    : RegisterGemm(with_layout(traits), kResultLayout, profile, operands),
      emulation_bytes_per_thread_(mma_shared_bytes_per_thread(profile)) {}

// Of sums, that each thread hands to the other slices of sliced-K at a time. In each pass every slice adds up the same
// number.
int MmaLayoutGemm::exchanged_vectors(const GemmTile& tile) const {
  const int fitting = limits().sliced_k_bytes / kChunkBytes / threads(tile);
  return std::min(vectors(tile), std::max(fitting / tile.subtiles.k, 1) * tile.subtiles.k);
}

RegisterGemm::SharedLayout MmaLayoutGemm::shared_layout(const GemmTile& tile) const {
  const MatrixShape size = elements(tile);
  return {.buffer_chunks = tile.shares_lhs ? size.m * size.k / traits().chunk_elements : 0,
          .sum_chunks = tile.subtiles.k > 1 ? exchanged_vectors(tile) * threads(tile) : 0};
}

int MmaLayoutGemm::shared_bytes(const GemmVariant& variant) const {
  return RegisterGemm::shared_bytes(variant) + threads(variant.tile) * emulation_bytes_per_thread_;
}

void MmaLayoutGemm::prepare_subtile(ShaderWriter& shader, const GemmTile& tile, const Axes& axes) const {
  const std::optional<PackedCodes>& codes = shader.node().as<Contract>()->packed_codes;
  const auto address = [](TensorId id) { return Parameter{.kind = Parameter::Kind::kAddress, .tensor = id}; };
  const int step = traits().fragment.k;
  shader.use_mma();
  shader.define({{"EXCHANGED_VECTORS", exchanged_vectors(tile)}, {"CODE_BITS", codes ? codes->bits : 0}});
  if (!codes) return;
  shader.define({{"SCALES", address(codes->scales)},
                 {"BLOCKS", ceil_div(ceil_div(axes.k.extent(), step) * step, codes->block)},
                 {"BLOCK", codes->block},
                 {"HALF_SCALES", shader.graph().tensors[codes->scales].storage == DataType::kFloat16},
                 {"ZERO_POINT", codes->zero_point}});
  if (codes->zero_points >= 0) shader.define({{"ZERO_POINTS", address(codes->zero_points)}});
}

}  // namespace pumice::kernels::gemm
