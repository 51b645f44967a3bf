#include "kernels/gemm/cost.h"

#include <algorithm>
#include <cmath>

#include "base/numbers.h"

namespace pumice::kernels::gemm {
namespace {

// How many workgroups a compute unit has room for.
double occupancy(const DeviceProfile& profile, double threads, double thread_registers, double shared_bytes) {
  const ComputeUnit& unit = profile.architecture->unit;
  return std::floor(
      std::min({unit.registers / std::min<double>(thread_registers, unit.max_thread_registers) / threads,
                unit.threads / threads, unit.shared_bytes.value_or(profile.shared_bytes) / shared_bytes}));
}

}  // namespace

double registers_of(const DeviceProfile& profile, const Strategy& strategy, const GemmTile& tile) {
  const MatrixShape size = strategy.elements(tile);
  const double sums = 1.0 * size.m * size.n * tile.subtiles.k / strategy.threads(tile);
  return sums + strategy.work(tile, 0).operand_registers + profile.architecture->unit.address_registers;
}

CostCounts count_costs(const DeviceProfile& profile, const Strategy& strategy, const Problem& problem,
                       const GemmVariant& variant) {
  const auto& [tile, split_k, subgroup_size, lender] = variant;
  const ComputeUnit& unit = profile.architecture->unit;
  const MatrixShape size = strategy.elements(tile);
  const int64_t k_tiles = ceil_div(ceil_div(problem.k, size.k), split_k);
  int64_t k = k_tiles * size.k;
  if (strategy.traits().skips_padding)
    k = std::min(k, round_up(ceil_div(problem.k, split_k), int64_t{tile.subtiles.k} * strategy.traits().fragment.k));
  const TileWork work = strategy.work(tile, static_cast<double>(k));

  const double sums = 1.0 * size.m * size.n;
  const double threads = strategy.threads(tile);
  const double registers = registers_of(profile, strategy, tile);
  const double spilling =
      1 + std::max(registers - register_budget(profile, subgroup_size), 0.0) / unit.spills_that_double_time;

  const double share = static_cast<double>(strategy.tile_count(tile, problem) * split_k) / profile.compute_units;
  const double groups = std::max(std::ceil(share), 1.0);  // Of the busiest unit.
  const double resident =
      std::clamp(occupancy(profile, threads, registers, strategy.shared_bytes(variant)), 1.0, groups);
  // Wave quantisation: a last, partial wave costs about half way between its share and a whole one.
  const double waves = (std::ceil(groups / resident) + std::max(share / resident, 1.0)) / 2;

  const double repeats = groups * spilling;
  return {.multiply_add = repeats * work.multiply_adds,
          .fetched_byte = repeats * work.fetched_bytes,
          .private_byte = repeats * work.private_bytes,
          .converted_element = repeats * work.converted_elements,
          .summed_element = repeats * work.summed_elements,
          .finished_sum = repeats * sums,
          .sliced_sum = repeats * sums * (tile.subtiles.k - 1),
          .split_sum = split_k > 1 ? sums * split_k : 0,
          .wave_latency = waves,
          .k_tile_latency = waves * static_cast<double>(k_tiles),
          .split_latency = split_k > 1 ? 1.0 : 0.0,
          .idleness = unit.fp32_lanes / (resident * threads)};
}

double estimate_time(const CostCounts& counts, const GemmRates& rates) {
  const auto cost = [&](double GemmRates::* rate) { return counts.*rate * rates.*rate; };
  using Of = GemmRates;
  // Multiplying and fetching overlap, but not perfectly: the hypotenuse lies between their maximum and their sum.
  const double main_loop = std::hypot(cost(&Of::multiply_add), cost(&Of::fetched_byte), cost(&Of::private_byte)) +
                           cost(&Of::converted_element) + cost(&Of::summed_element);
  const double work = main_loop + cost(&Of::finished_sum) + cost(&Of::sliced_sum);
  return work * (1 + cost(&Of::idleness)) + cost(&Of::wave_latency) + cost(&Of::k_tile_latency) +
         cost(&Of::split_latency) + cost(&Of::split_sum);
}

std::vector<std::pair<std::string_view, double>> named(const CostCounts& counts) {
  return {{"multiply_add", counts.multiply_add},     {"fetched_byte", counts.fetched_byte},
          {"private_byte", counts.private_byte},     {"converted_element", counts.converted_element},
          {"summed_element", counts.summed_element}, {"finished_sum", counts.finished_sum},
          {"sliced_sum", counts.sliced_sum},         {"split_sum", counts.split_sum},
          {"wave_latency", counts.wave_latency},     {"k_tile_latency", counts.k_tile_latency},
          {"split_latency", counts.split_latency},   {"idleness", counts.idleness}};
}

}  // namespace pumice::kernels::gemm
