// What the tables in this folder are written with.
#pragma once

#include "hardware/architecture.h"

namespace pumice {

constexpr bool kFree = true;  // GemmTuning::Entry::for_free_sizes.

// A table is never destroyed, since a run may still read it while the process exits.
template <Architecture (*build)()>
const Architecture& built_once() {
  static const Architecture& table = *new Architecture(build());
  return table;
}

// Carries Hopper's fitted rates over to a GPU that was not measured, by how many multiply-adds each unit makes in a
// cycle. `matrix_lanes` is that number for fp16 summed in fp32, or 0 with no matrix units.
inline void scale_rates(Architecture& table, int fp32_lanes, int matrix_lanes) {
  // Vulkan reaches about 60% of the 2,048 that a multiprocessor of Hopper has.
  constexpr double kHopperMatrixLanes = 1230;
  const Architecture& hopper = hopper_architecture();
  table.unit.fp32_lanes = fp32_lanes;
  using Gemm = Architecture::Gemm;
  for (const auto strategy : {&Gemm::simt, &Gemm::simt_half, &Gemm::simt_packed}) {
    for (const auto rate : {&GemmRates::multiply_add, &GemmRates::private_byte})
      (table.gemm.*strategy).rates.*rate = (hopper.gemm.*strategy).rates.*rate * hopper.unit.fp32_lanes / fp32_lanes;
  }
  if (matrix_lanes == 0) return;
  for (const auto strategy : {&Gemm::coopmat, &Gemm::mma_opaque, &Gemm::mma})
    (table.gemm.*strategy).rates.multiply_add =
        (hopper.gemm.*strategy).rates.multiply_add * kHopperMatrixLanes / matrix_lanes;
}

}  // namespace pumice
