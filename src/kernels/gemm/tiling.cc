#include "kernels/gemm/tiling.h"

#include <algorithm>

#include "base/error.h"
#include "base/numbers.h"
#include "kernels/gemm/cost.h"

namespace pumice::kernels::gemm {

std::vector<GemmVariant> Tiling::candidates(Sizes sizes) const {
  const Strategy::Traits& traits = strategy.traits();
  const auto fits = [&](const GemmVariant& variant) {
    return strategy.threads(variant.tile) <= profile.max_threads &&
           strategy.shared_bytes(variant) <= profile.shared_bytes;
  };
  std::vector<GemmVariant> all;
  for (auto [tile, for_free_sizes] : traits.tuning->tiles) {
    if ((sizes == Sizes::kFree && !for_free_sizes) || !fits({tile})) continue;
    // Steps that would only be skipped still take registers, so a K tile is no deeper than K.
    while (sizes == Sizes::kFixed && traits.skips_padding && tile.fragments.k > 1 &&
           (tile.fragments.k - 1) * tile.subtiles.k * traits.fragment.k >= problem.k) {
      --tile.fragments.k;
    }
    all.push_back({tile});

    if (sizes == Sizes::kFree || !may_split_k || problem.k < traits.tuning->min_k_to_split) continue;
    const int64_t k_tiles = ceil_div(problem.k, strategy.elements(tile).k);
    for (const int split_k : profile.architecture->gemm.split_k) {
      const bool has_idle_units = strategy.tile_count(tile, problem) * split_k <= 2 * int64_t{profile.compute_units};
      if (has_idle_units && split_k <= k_tiles && fits({tile, split_k})) all.push_back({tile, split_k});
    }
  }
  if (all.empty() && sizes == Sizes::kFree) return candidates(Sizes::kFixed);
  ensure(!all.empty(), "an architecture's table has a tile for the least device");
  return all;
}

double Tiling::estimate_time(const GemmVariant& variant) const {
  return gemm::estimate_time(count_costs(profile, strategy, problem, variant), strategy.traits().tuning->rates);
}

GemmVariant Tiling::best(Sizes sizes) const {
  const std::vector<GemmVariant> all = candidates(sizes);
  std::vector<double> times(all.size());
  std::ranges::transform(all, times.begin(), [&](const GemmVariant& variant) { return estimate_time(variant); });
  return all[std::ranges::min_element(times) - times.begin()];
}

std::vector<GemmVariant> Tiling::ranked() const {
  std::vector<GemmVariant> all;
  for (const Sizes sizes : {Sizes::kFixed, Sizes::kFree}) {
    for (const GemmVariant& variant : candidates(sizes)) {
      if (std::ranges::count(all, variant) == 0) all.push_back(variant);
    }
  }
  std::ranges::stable_sort(all, {}, [&](const GemmVariant& variant) { return estimate_time(variant); });
  return all;
}

}  // namespace pumice::kernels::gemm
