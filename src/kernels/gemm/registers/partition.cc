#include "kernels/gemm/registers/partition.h"

#include "ir/loops.h"

namespace pumice::kernels::gemm {

void Partition::define(ShaderWriter& shader) const {
  const ir::Contract& contract = *shader.node().as<ir::Contract>();
  const std::optional<ir::PackedCodes>& codes = contract.packed_codes;
  const auto address = [](ir::TensorId id) { return Parameter{.kind = Parameter::Kind::kAddress, .tensor = id}; };
  const ir::GemmLoops sizes = ir::GemmLoops::of(shader.node()).extents();
  const ir::Dim steps = ceil_div(sizes.k, fragment.k);
  shader.define({{"FRAGMENT_M", fragment.m},
                 {"PANEL", fragment.n},
                 {"CHUNK", fragment.k / kStepChunks},
                 {"LANE_CHUNKS", lane_chunks},
                 {"LHS_LANES", lhs_lanes},
                 {"ROW_LANES", row_lanes},
                 {"ROW_RUN", row_run},
                 {"LANE_COLUMNS", lane_columns},
                 {"PACKED", address(codes ? codes->codes : contract.rhs.id())},
                 {"PANELS", ceil_div(sizes.n, fragment.n)},
                 {"K_STEPS", steps},
                 {"CODE_BITS", codes ? codes->bits : 0}});
  if (!codes) return;
  shader.define({{"SCALES", address(codes->scales)},
                 {"BLOCKS", ceil_div(steps * fragment.k, codes->block)},
                 {"BLOCK", codes->block},
                 {"HALF_SCALES", shader.graph().tensors[codes->scales].storage == ir::DataType::kFloat16},
                 {"ZERO_POINT", codes->zero_point}});
  if (codes->zero_points >= 0) shader.define({{"ZERO_POINTS", address(codes->zero_points)}});
}

}  // namespace pumice::kernels::gemm
