// Estimates how long a convolution takes directly and by Winograd's algorithm, from the cost model of the GEMM.
#pragma once

#include <cstdint>

#include "hardware/device_profile.h"
#include "kernels/gemm/tiling.h"
#include "passes/convolution/winograd.h"

namespace pumice::passes {

// All times are roughly microseconds.
struct ConvolutionCost {
  const DeviceProfile& profile;
  const Winograd& plan;
  kernels::gemm::Operands direct_operands;
  kernels::gemm::Sizes sizes{};

  double direct_time(int64_t pixels) const;
  double winograd_time(int64_t tiles) const;

 private:
  double gemm_time(kernels::gemm::Operands operands, const kernels::gemm::Problem& problem) const;
  double memory_time(double bytes) const;
};

}  // namespace pumice::passes
