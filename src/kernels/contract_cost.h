// Estimates how long a tile takes on a problem.
#pragma once

#include "kernels/contract_tile.h"

namespace pumice::kernels {

// In microseconds on the GPU that the rates were fitted to, less what is the same for every tile.
double estimate_time(const DeviceProfile& profile, const Core& core, const Problem& problem, const Tile& tile);

}  // namespace pumice::kernels
