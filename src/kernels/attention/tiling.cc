#include "kernels/attention/tiling.h"

#include <algorithm>
#include <bit>

#include "base/numbers.h"

namespace pumice::kernels::attention {
namespace {

using Kind = AttentionVariant::Kind;

// The kernels on matrix units take a subgroup's keys in pairs of fragments.
constexpr int kLeastKeyFragments = 2;
// simt.glsl shares a head among four lanes, or twice as many.
constexpr int kMostQueryLanes = 2 * kSimtQueries;

}  // namespace

Tiling::Tiling(const DeviceProfile& profile, const Problem& problem)
    : profile_(profile), table_(profile.architecture->attention), problem_(problem), units_(profile.compute_units) {}

AttentionVariant Tiling::best() const {
  if (const auto variant = for_decoding()) return *variant;
  if (problem_.half_operands) return best_on_matrix_units();
  return std::ranges::min(simt_candidates(), {}, [&](const auto& variant) { return estimate_simt_time(variant); });
}

AttentionVariant Tiling::best_on_matrix_units() const {
  if (const auto variant = for_idle_units()) return *variant;
  const bool is_mma = profile_.has_mma_layout();
  const AttentionVariant usual = on_matrix_units(usual_subgroups(), table_.key_fragments);
  const int64_t groups = query_blocks(usual);

  // A long sequence rescales its outputs less often with long blocks of keys.
  const AttentionVariant large = on_matrix_units(2 * table_.subgroups, 2 * table_.key_fragments);
  const bool is_long = problem_.keys >= table_.min_long_key_blocks * int64_t{large.keys} && groups >= units_;
  if (is_mma && is_long && has_small_heads(large) && fits(large)) return large;

  // With more than one wave of workgroups, occupancy matters more, and short blocks of keys take less shared memory.
  const int unit_bytes = profile_.architecture->unit.shared_bytes.value_or(profile_.shared_bytes);
  const int64_t resident = std::min(unit_bytes / layout(usual).shared_bytes, table_.max_resident_workgroups);
  if (groups <= resident * units_ && fits(usual)) return usual;

  // A workgroup with twice the queries fetches each key half as often.
  const AttentionVariant wide = on_matrix_units(2 * usual_subgroups(), kLeastKeyFragments);
  const bool adds_no_padding = problem_.is_fixed && 2 * query_blocks(wide) == groups;
  const bool fills_units = groups > table_.max_resident_workgroups * units_;
  return is_mma && adds_no_padding && fills_units && fits(wide) ? wide : smallest_on_matrix_units();
}

AttentionVariant Tiling::smallest_on_matrix_units() const {
  return on_matrix_units(usual_subgroups(), kLeastKeyFragments);
}

// Self-attention over a short sequence is not worth this other shader.
std::optional<AttentionVariant> Tiling::for_decoding() const {
  if (problem_.queries > table_.max_decoding_queries || problem_.is_self_attention) return std::nullopt;
  const int threads = std::min(profile_.max_threads, table_.decoding_subgroups * profile_.subgroup_size);
  const AttentionVariant variant = decoding(static_cast<int>(std::bit_floor(static_cast<unsigned>(threads))));
  const bool has_room = problem_.queries == 1 || query_blocks(variant) <= table_.max_resident_workgroups * units_;
  return has_room && fits(variant) ? std::optional(variant) : std::nullopt;
}

// While each workgroup can have a compute unit to itself, those with the fewest queries finish soonest.
std::optional<AttentionVariant> Tiling::for_idle_units() const {
  if (!profile_.has_mma_layout()) return std::nullopt;
  for (int query_fragments = problem_.is_fixed ? 1 : 2; query_fragments <= 2; ++query_fragments) {
    for (const int key_slices : {4, 2}) {
      const AttentionVariant variant = with_key_slices(query_fragments, key_slices);
      const bool is_half_empty = problem_.is_fixed && 2 * problem_.keys <= variant.keys;
      if (query_blocks(variant) <= units_ && !is_half_empty && fits(variant)) return variant;
    }
  }
  return std::nullopt;
}

// Never empty, since the first of each list fits any device.
std::vector<AttentionVariant> Tiling::simt_candidates() const {
  const int most_lanes = std::min(profile_.subgroup_size, kMostQueryLanes);
  const bool fits_four = problem_.key_size + problem_.value_size <= table_.max_heads_for_four_lanes;
  const int least_lanes = fits_four ? kSimtQueries : most_lanes;
  std::vector<AttentionVariant> all;
  if (problem_.is_fixed) {
    for (int lanes = least_lanes; lanes <= most_lanes; lanes *= 2) {
      for (const auto& block : table_.simt_blocks) all.push_back(simt(lanes, block));
    }
  } else {
    all = {simt(least_lanes, table_.simt_for_many_queries), simt(most_lanes, table_.simt_for_few_queries)};
  }
  std::erase_if(all, [&](const AttentionVariant& variant) { return !fits(variant); });
  return all;
}

// One thread's instructions, times the threads that take turns on each fp32 lane of a compute unit.
double Tiling::estimate_simt_time(const AttentionVariant& variant) const {
  const Layout sizes = layout(variant);
  const double channels = sizes.key_size + sizes.value_size;
  const double own_channels = channels / variant.query_lanes;
  const double for_a_key = (kSimtQueries * own_channels + table_.softmax_instructions) / variant.key_slices +
                           table_.fetch_instructions * channels / variant.threads;
  const double instructions = for_a_key * static_cast<double>(round_up(problem_.keys, variant.keys)) +
                              table_.epilogue_instructions * own_channels;
  const auto threads = static_cast<double>(ceil_div(query_blocks(variant), units_) * variant.threads);
  return instructions * (threads / profile_.architecture->unit.fp32_lanes + table_.idleness);
}

std::vector<AttentionVariant> Tiling::candidates() const {
  std::vector<AttentionVariant> all{best()};
  const auto add = [&](const AttentionVariant& variant) {
    if (fits(variant) && std::ranges::count(all, variant) == 0) all.push_back(variant);
  };
  if (!problem_.half_operands) std::ranges::for_each(simt_candidates(), add);
  // Half, once and twice the table's sizes.
  for (const int halves : {1, 2, 4}) {
    if (problem_.queries <= table_.max_decoding_queries)
      add(decoding(table_.decoding_subgroups * profile_.subgroup_size * halves / 2));
    if (!problem_.half_operands) continue;
    for (int fragments = kLeastKeyFragments; fragments <= 2 * table_.key_fragments; fragments *= 2)
      add(on_matrix_units(table_.subgroups * halves / 2, fragments));
    if (!profile_.has_mma_layout()) continue;
    for (const int key_slices : {2, 4}) add(with_key_slices(halves, key_slices));
  }
  return all;
}

bool Tiling::fits(const AttentionVariant& variant) const {
  const Layout sizes = layout(variant);
  // In decoding, the lanes that share a key must be of one subgroup.
  return sizes.shared_bytes <= profile_.shared_bytes && variant.threads <= profile_.max_threads &&
         (variant.kind != Kind::kDecoding || sizes.key_size <= sizes.chunk * profile_.subgroup_size);
}

int64_t Tiling::query_blocks(const AttentionVariant& variant) const {
  return problem_.batch * ceil_div(problem_.queries, variant.queries);
}

int Tiling::usual_subgroups() const {
  return std::min(table_.subgroups, profile_.max_threads / Fragment(profile_).threads);
}

bool Tiling::has_small_heads(const AttentionVariant& variant) const {
  const Layout sizes = layout(variant);
  return sizes.key_size + sizes.value_size <= table_.max_small_heads;
}

// Each subgroup has one fragment of queries.
AttentionVariant Tiling::on_matrix_units(int subgroups, int key_fragments) const {
  const Fragment fragment(profile_);
  return {.kind = profile_.has_mma_layout() ? Kind::kMma : Kind::kCoopmat,
          .threads = subgroups * fragment.threads,
          .queries = subgroups * fragment.shape.m,
          .keys = key_fragments * fragment.shape.n};
}

AttentionVariant Tiling::with_key_slices(int query_fragments, int key_slices) const {
  AttentionVariant variant = on_matrix_units(query_fragments, kLeastKeyFragments * key_slices);
  variant.threads *= key_slices;
  variant.key_slices = key_slices;
  return variant;
}

AttentionVariant Tiling::decoding(int threads) const {
  AttentionVariant variant{.kind = Kind::kDecoding, .threads = threads, .queries = 1};
  const Layout sizes = layout(variant);
  variant.keys = table_.decoding_keys_per_thread * threads * sizes.chunk / sizes.key_size;
  return variant;
}

AttentionVariant Tiling::simt(int query_lanes, const Architecture::Attention::SimtBlock& block) const {
  AttentionVariant variant{.kind = Kind::kSimt,
                           .threads = block.threads,
                           .queries = block.threads / block.key_slices / query_lanes * kSimtQueries,
                           .key_slices = block.key_slices,
                           .query_lanes = query_lanes};
  const int runs = has_small_heads(variant) ? table_.simt_key_runs : table_.simt_key_runs / 2;
  variant.keys = kKeyRun * std::max(block.key_slices, runs);
  return variant;
}

}  // namespace pumice::kernels::attention
