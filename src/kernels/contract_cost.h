// Estimates how long a tile takes on a problem.
#pragma once

#include "kernels/contract_tile.h"

namespace pumice::kernels {

// For comparing tiles: roughly microseconds, less what is the same for every tile.
double estimate_time(const DeviceProfile& profile, const Core& core, const Problem& problem, const Tile& tile);

}  // namespace pumice::kernels
