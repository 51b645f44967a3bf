// A compute unit works through its share of the workgroups, as many at a time as its registers hold. Each costs work,
// which they share the unit for, and latency, which those resident together hide from each other.
#include "kernels/contract_cost.h"

#include <algorithm>
#include <cmath>

#include "base/numbers.h"

namespace pumice::kernels {
namespace {

// Fitted to the timings of `benchmarks.kernels --alternatives` on an H100 (`kThirds` on an H200): by least squares on
// their logarithms, and then by a search for the rates whose choices lose the least. So they rank tiles better than
// they predict microseconds. Only their ratios matter, and other GPUs are assumed to have similar ones.
struct Rates {
  double multiply_add;
  double fetched_byte;     // From the L2 cache.
  double private_byte;     // Of lhs, where each worker fetches its own.
  double cut_element = 0;  // Into thirds, by whoever fetches it.
  double finished_sum;
  double exchanged_sum;  // Between workers along the depth.
  double split_sum;      // Between workgroups.
  double wave_latency;
  double slab_latency;
  double split_latency;
  double idleness;  // How much longer work takes when only 128 threads are resident.
};

constexpr Rates kPlain{
    .multiply_add = 4.59e-06,
    .fetched_byte = 2.19e-05,
    .private_byte = 0,
    .finished_sum = 0.000318,
    .exchanged_sum = 2.68e-06,
    .split_sum = 9.54e-05,
    .wave_latency = 0.179,
    .slab_latency = 0.161,
    .split_latency = 0.918,
    .idleness = 0.887,
};
constexpr Rates kMatrix{
    .multiply_add = 5.7e-07,
    .fetched_byte = 2.45e-05,
    .private_byte = 0,
    .finished_sum = 0.000265,
    .exchanged_sum = 2.63e-06,
    .split_sum = 7.97e-05,
    .wave_latency = 3.07,
    .slab_latency = 0.137,
    .split_latency = 1.57,
    .idleness = 0.143,
};
constexpr Rates kQuads{
    .multiply_add = 3.38e-07,
    .fetched_byte = 4.6e-06,
    .private_byte = 9.41e-06,
    .finished_sum = 0.000201,
    .exchanged_sum = 6e-05,
    .split_sum = 5.94e-05,
    .wave_latency = 0.14,
    .slab_latency = 0.223,
    .split_latency = 2.42,
    .idleness = 1.53,
};

constexpr Rates kThirds{
    .multiply_add = 3.41e-06,
    .fetched_byte = 5.34e-06,
    .private_byte = 3.6e-06,
    .cut_element = 5.54e-05,
    .finished_sum = 0.00012,
    .exchanged_sum = 4.55e-05,
    .split_sum = 0.000134,
    .wave_latency = 0.277,
    .slab_latency = 0.0304,
    .split_latency = 0.616,
    .idleness = 0.426,
};

// For a product that sums its rows. Not fitted: three instructions, in the unit of the rates.
constexpr double kSummedElement = 8e-06;

constexpr double kRegistersPerUnit = 65536;
constexpr double kThreadsPerUnit = 2048;
constexpr double kRegistersPerThread = 255;
// Near the limit, compilers keep less in flight than is estimated below.
constexpr double kRegistersBeforeSpilling = 270;

double registers_needed(const Core& core, const Tile& tile) {
  const MatrixShape size = tile.elements(core);
  const double rows = tile.fragments.rows * core.fragment.rows;
  const double columns = tile.fragments.columns * core.fragment.columns;
  const double registers_per_depth = 4.0 / core.chunk_elements;
  double in_flight = 0;
  if (core.kind == Core::Kind::kQuads) {
    const double own_lines = (columns * std::min(core.weight_bits + 2, 16) / 16 + (tile.shares_lhs ? 0 : rows)) *
                             tile.fragments.depth * core.fragment.depth / core.worker_threads;
    const double staged = tile.shares_lhs ? 1.0 * size.rows * size.depth / tile.threads(core) + rows / 2 : 0;
    in_flight = (own_lines + staged) * registers_per_depth;
  } else {
    in_flight = (1.0 * (size.rows + size.columns) * size.depth / tile.threads(core) +
                 (rows + columns) * core.fragment.depth / core.worker_threads) *
                registers_per_depth;
  }
  // Compilers keep addresses, and about half as much again as is in flight. Of codes, they keep one step decoded.
  const double in_use = core.weight_bits < 16 ? columns / 2 : in_flight / 2;
  return rows * columns / core.worker_threads + in_flight + in_use + 40;
}

}  // namespace

double estimate_time(const DeviceProfile& profile, const Core& core, const Problem& problem, const Tile& tile) {
  const bool quads = core.kind == Core::Kind::kQuads;
  const Rates& rate = core.in_thirds ? kThirds : quads ? kQuads : core.kind == Core::Kind::kMatrix ? kMatrix : kPlain;
  const MatrixShape size = tile.elements(core);
  const int64_t slabs = ceil_div(ceil_div(problem.depth, size.depth), tile.splits);
  // With quads, the last slab stops at the end of the depth.
  const int64_t steps =
      round_up(ceil_div(problem.depth, tile.splits), int64_t{tile.workers.depth} * core.fragment.depth);
  const auto depth = static_cast<double>(quads ? std::min(slabs * size.depth, steps) : slabs * size.depth);
  const double line_bytes = depth * 16 / core.chunk_elements;
  const double sums = 1.0 * size.rows * size.columns;
  // Matrix units take as long for a word of four bytes as for two halves.
  const double multiply_adds = sums * (core.kind == Core::Kind::kMatrix ? line_bytes / 2 : depth);
  const double fetched_rows = size.rows * (tile.shares_lhs ? 1 : tile.workers.columns);
  const double private_lines = quads && !tile.shares_lhs ? fetched_rows : 0;

  const double registers = registers_needed(core, tile);
  const double spilling = 1 + std::max(registers - kRegistersBeforeSpilling, 0.0) / 50;
  const double summed_lines = core.sums_rows ? fetched_rows : 0;
  const double cut_lines = fetched_rows + size.columns * tile.workers.rows;
  const double work = spilling * ((summed_lines * kSummedElement + cut_lines * rate.cut_element) * depth +
                                  std::hypot(multiply_adds * rate.multiply_add,
                                             (size.rows + size.columns) * line_bytes * rate.fetched_byte,
                                             private_lines * line_bytes * rate.private_byte) +
                                  sums * (rate.finished_sum + (tile.workers.depth - 1) * rate.exchanged_sum));

  const double threads = tile.threads(core);
  // A unit has no more shared memory than one group may use: an H100 under Vulkan does not hold two groups of 27 KiB.
  const double fitting =
      std::floor(std::min({kRegistersPerUnit / std::min(registers, kRegistersPerThread) / threads,
                           kThreadsPerUnit / threads, 1.0 * profile.shared_bytes / tile.shared_bytes(core)}));
  const double share = static_cast<double>(tile.tiles(core, problem) * tile.splits) / profile.compute_units;
  const double groups = std::max(std::ceil(share), 1.0);
  const double resident = std::clamp(fitting, 1.0, groups);
  // A last, partial wave costs about half of what its number suggests.
  const double waves = (std::ceil(groups / resident) + std::max(share / resident, 1.0)) / 2;
  return groups * work * (1 + rate.idleness * 128 / (resident * threads)) +
         waves * (rate.wave_latency + static_cast<double>(slabs) * rate.slab_latency) +
         (tile.splits > 1 ? rate.split_latency + sums * tile.splits * rate.split_sum : 0);
}

}  // namespace pumice::kernels
