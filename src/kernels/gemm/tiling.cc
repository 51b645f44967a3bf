#include "kernels/gemm/tiling.h"

#include <algorithm>

#include "base/error.h"
#include "base/numbers.h"
#include "kernels/families.h"
#include "kernels/gemm/cost.h"

namespace pumice::kernels::gemm {

std::vector<GemmVariant> Tiling::candidates(Sizes sizes) const {
  std::vector<GemmVariant> all = variants_from(*profile.architecture, sizes);
  if (all.empty() && sizes == Sizes::kFree) all = variants_from(*profile.architecture, Sizes::kFixed);
  ensure(!all.empty(), "an architecture's table has a tile for the least device");
  return all;
}

std::vector<GemmVariant> Tiling::variants_from(const Architecture& table, Sizes sizes) const {
  const Strategy::Traits& traits = strategy.traits();
  const GemmTuning& tuning = strategy.tuning(table);
  const int wanted = traits.takes_any_subgroup ? profile.architecture->gemm.simt_subgroup_size : 0;
  const bool has_choice = wanted != 0 && profile.min_subgroup_size != 0;
  const int subgroup_size = has_choice ? std::clamp(wanted, profile.min_subgroup_size, profile.max_subgroup_size) : 0;
  const Architecture* lender = &table == profile.architecture ? nullptr : &table;
  std::vector<GemmVariant> all;
  for (auto [tile, for_free_sizes] : tuning.tiles) {
    if ((sizes == Sizes::kFree && !for_free_sizes) || !strategy.fits(profile, {tile, 1, subgroup_size})) continue;
    // Steps that would only be skipped still take registers, so a K tile is no deeper than K.
    while (sizes == Sizes::kFixed && traits.skips_padding && tile.fragments.k > 1 &&
           (tile.fragments.k - 1) * tile.subtiles.k * traits.fragment.k >= problem.k) {
      --tile.fragments.k;
    }
    all.push_back({tile, 1, subgroup_size, lender});

    if (sizes == Sizes::kFree || !may_split_k || problem.k < tuning.min_k_to_split) continue;
    const int64_t k_tiles = ceil_div(problem.k, strategy.elements(tile).k);
    for (const int split_k : table.gemm.split_k) {
      const bool has_idle_units = strategy.tile_count(tile, problem) * split_k <= 2 * int64_t{profile.compute_units};
      const GemmVariant split{tile, split_k, subgroup_size, lender};
      if (has_idle_units && split_k <= k_tiles && strategy.fits(profile, split)) all.push_back(split);
    }
  }
  return all;
}

double Tiling::estimate_time(const GemmVariant& variant) const {
  return gemm::estimate_time(count_costs(profile, strategy, problem, variant),
                             strategy.tuning(*profile.architecture).rates);
}

GemmVariant Tiling::best(Sizes sizes) const {
  const std::vector<GemmVariant> all = candidates(sizes);
  std::vector<double> times(all.size());
  std::ranges::transform(all, times.begin(), [&](const GemmVariant& variant) { return estimate_time(variant); });
  return all[std::ranges::min_element(times) - times.begin()];
}

std::optional<GemmVariant> Tiling::smaller(const GemmVariant& variant, Sizes sizes) const {
  const double most = kClearlySmaller * registers_of(profile, strategy, variant.tile);
  std::vector<GemmVariant> all = candidates(sizes);
  std::erase_if(all, [&](const GemmVariant& other) { return registers_of(profile, strategy, other.tile) > most; });
  if (all.empty() && sizes == Sizes::kFree) return smaller(variant, Sizes::kFixed);
  if (all.empty()) {
    // What is left to spill is the fetching of an operand with much fused into it, and a shallower tile fetches less.
    GemmVariant shallower = variant;
    shallower.tile.fragments.k /= 2;
    return shallower.tile.fragments.k > 0 && strategy.fits(profile, shallower) ? std::optional(shallower)
                                                                               : std::nullopt;
  }
  return std::ranges::min(all, {}, [&](const GemmVariant& other) { return estimate_time(other); });
}

std::vector<GemmVariant> Tiling::ranked() const {
  std::vector<GemmVariant> all;
  const auto add = [&](const std::vector<GemmVariant>& more) {
    for (const GemmVariant& variant : more) {
      if (std::ranges::count(all, variant) == 0) all.push_back(variant);
    }
  };
  add(candidates(Sizes::kFixed));
  add(candidates(Sizes::kFree));
  // A table that nobody has timed may lack the best tiles, so `pumice tune` gets those of the measured one too.
  if (!profile.architecture->is_measured) add(variants_from(hopper_architecture(), Sizes::kFixed));
  std::ranges::stable_sort(all, {}, [&](const GemmVariant& variant) { return estimate_time(variant); });
  if (!strategy.traits().takes_any_subgroup || profile.min_subgroup_size == 0) return all;

  constexpr size_t kTriedWithEachSize = 2;
  const size_t count = std::min(all.size(), kTriedWithEachSize);
  std::vector<GemmVariant> others;
  for (GemmVariant other : std::span(all).first(count)) {
    for (const int size : profile.subgroup_sizes()) {
      other.subgroup_size = size;
      if (strategy.fits(profile, other) && std::ranges::count(all, other) == 0) others.push_back(other);
    }
  }
  all.insert(all.begin() + static_cast<ptrdiff_t>(count), others.begin(), others.end());
  return all;
}

}  // namespace pumice::kernels::gemm
