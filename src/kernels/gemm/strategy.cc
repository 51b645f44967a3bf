#include "kernels/gemm/strategy.h"

#include <algorithm>

#include "base/error.h"
#include "base/numbers.h"
#include "ir/loops.h"
#include "kernels/gemm/gemv/gemv_kernel.h"

namespace pumice::kernels::gemm {
namespace {

Operands with_packed_rhs(Operands operands, const ir::Node& node) {
  const ir::GemmLoops sizes = ir::GemmLoops::of(node).extents();
  operands.packed_rhs = true;
  operands.needs_float_sums = !node.as<ir::Contract>()->rhs_fits_half;
  operands.n = sizes.n.offset();
  operands.k = sizes.k.offset();
  return operands;
}

}  // namespace

Operands Operands::of(const ir::Node& node) {
  const ir::Contract& contract = *node.as<ir::Contract>();
  const Type of_floats = contract.half_operands ? Type::kFloat16 : Type::kFloat32;
  const Type of_integers = contract.has_int8_words() ? Type::kInt8 : Type::kInt32;
  const Operands operands{.type = is_float(contract.sum_type()) ? of_floats : of_integers,
                          .code_bits = contract.packed_codes ? contract.packed_codes->bits : 0,
                          .code_block = contract.packed_codes ? contract.packed_codes->block : 0,
                          .sums_rows = contract.sums_rows};
  return contract.packed_rhs ? with_packed_rhs(operands, node) : operands;
}

MatrixShape Strategy::elements(const GemmTile& tile) const {
  return {tile.fragments.m * tile.subtiles.m * traits_.fragment.m,
          tile.fragments.n * tile.subtiles.n * traits_.fragment.n,
          tile.fragments.k * tile.subtiles.k * traits_.fragment.k};
}

int Strategy::threads(const GemmTile& tile) const {
  return tile.subtiles.m * tile.subtiles.n * tile.subtiles.k * traits_.subtile_threads;
}

bool Strategy::fits(const DeviceProfile& profile, const GemmVariant& variant) const {
  const int count = threads(variant.tile);
  const auto [m, n, k] = variant.tile.fragments;
  return std::max({m, n, k}) <= kMostRepeats && count <= profile.max_threads &&
         shared_bytes(variant) <= profile.shared_bytes && count % std::max(variant.subgroup_size, 1) == 0 &&
         elements(variant.tile).k % traits_.chunk_elements == 0 && (variant.tile.shares_lhs || !traits_.must_share_lhs);
}

int64_t Strategy::tile_count(const GemmTile& tile, const Problem& problem) const {
  const MatrixShape size = elements(tile);
  return problem.batch * ceil_div(problem.m, size.m) * ceil_div(problem.n, size.n);
}

Strategy::Gemv Strategy::make_gemv(const Target& target) const {
  const ir::Contract& contract = *target.node.as<ir::Contract>();
  if (!traits_.packs_for_gemv || !is_float(contract.sum_type()) || contract.sums_rows) return {};
  return {make_gemv_kernel(target, *this), target.architecture().gemm.max_gemv_rows};
}

std::unique_ptr<const Strategy> choose_strategy(const DeviceProfile& profile, const Operands& operands) {
  std::unique_ptr<const Strategy> strategy;
  // Fastest first. The last takes anything.
  for (const auto make : {make_bf16x3, make_mma, make_mma_opaque, make_coopmat, make_simt_dot, make_simt_packed,
                          make_simt_half, make_simt}) {
    strategy = make(profile, operands);
    if (!strategy || (operands.code_bits != 0 && !strategy->quantized_layout(operands.code_bits, operands.code_block)))
      continue;
    // A table may have no tiles for a strategy, and matrix units may have a shape so large that none fits.
    const auto fits = [&](const GemmTuning::Entry& entry) { return strategy->fits(profile, {entry.tile}); };
    if (std::ranges::any_of(strategy->tuning(*profile.architecture).tiles, fits)) break;
  }
  ensure(!operands.sums_rows || strategy->traits().can_sum_rows, "only a GEMM that can sum its rows is asked to");
  return strategy;
}

std::unique_ptr<const Strategy> strategy_once_packed(const DeviceProfile& profile, const ir::Node& node, int code_bits,
                                                     int64_t code_block) {
  Operands operands = with_packed_rhs(Operands::of(node), node);
  operands.code_bits = code_bits;
  operands.code_block = code_block;
  return choose_strategy(profile, operands);
}

int k_alignment(const ir::Contract& contract) { return contract.half_operands ? 8 : 4; }

}  // namespace pumice::kernels::gemm
