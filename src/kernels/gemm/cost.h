// Estimates how long a variant of a GEMM takes, in order to compare it with others.
//
// Each compute unit works through its share of the workgroups, in waves of as many as are resident together (its
// occupancy). A workgroup costs work, for which they take turns on the unit, and latency, which those of one wave hide
// from each other. The model has two halves: the counts below, which follow from the tile and the problem, and the
// architecture's rate for each. `python -m benchmarks fit` fits the rates, and holds a copy of `estimate_time`.
#pragma once

#include "kernels/gemm/strategy.h"

namespace pumice::kernels::gemm {

// For each rate, how often one compute unit pays it.
using CostCounts = GemmRates;

// An estimate of those that one thread needs.
double registers_of(const DeviceProfile& profile, const Strategy& strategy, const GemmTile& tile);

CostCounts count_costs(const DeviceProfile& profile, const Strategy& strategy, const Problem& problem,
                       const GemmVariant& variant);

// Roughly microseconds, less what is the same for every variant.
double estimate_time(const CostCounts& counts, const GemmRates& rates);

// The counts by the names of their rates.
std::vector<std::pair<std::string_view, double>> named(const CostCounts& counts);

}  // namespace pumice::kernels::gemm
