#include "passes/convolution/winograd_cost.h"

#include <algorithm>
#include <cmath>

namespace pumice::passes {

using namespace kernels::gemm;

double ConvolutionCost::direct_time(int64_t pixels) const {
  return gemm_time(direct_operands, {plan.groups(), pixels, plan.filters(), kTaps * kTaps * plan.channels()}) +
         profile.architecture->dispatch_latency;
}

double ConvolutionCost::winograd_time(int64_t tiles) const {
  const int64_t length = plan.band_length(tiles).offset();
  const auto weights = static_cast<double>(plan.weight_bytes());
  const auto transformed = static_cast<double>(length * plan.tile_bytes());
  const double narrowing = direct_operands.type == Operands::Type::kFloat16 ? 0.5 : 1;
  const double images = transformed * narrowing * plan.tile * plan.tile / plan.points();
  const double latency = profile.architecture->dispatch_latency;

  // The GEMM's own model takes its operands to be in a cache. These are read only once.
  const Problem products{plan.points() * plan.groups(), length, plan.filters(), plan.channels()};
  const double multiplying =
      std::hypot(gemm_time({.type = Operands::Type::kFloat32, .packed_rhs = plan.folds_weights}, products),
                 memory_time(transformed + weights));
  // There are three dispatches, and the last waits about as long again for the terms of its doubtful outputs.
  const double band = multiplying + memory_time(transformed + images) + 4 * latency;
  const double once = plan.folds_weights ? 0 : memory_time(2 * weights) + latency;
  return once + band * static_cast<double>(plan.bands(tiles).offset());
}

double ConvolutionCost::gemm_time(Operands operands, const Problem& problem) const {
  if (operands.packed_rhs) {
    operands.n = problem.n;
    operands.k = problem.k;
  }
  const auto strategy = choose_strategy(profile, operands);
  const Tiling tiling{profile, *strategy, problem};
  return tiling.estimate_time(tiling.best(sizes));
}

double ConvolutionCost::memory_time(double bytes) const {
  return bytes / (1e3 * profile.architecture->unit.memory_bandwidth * profile.compute_units);
}

}  // namespace pumice::passes
