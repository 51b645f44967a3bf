#include "kernels/attention/tiling.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <tuple>

#include "base/numbers.h"
#include "kernels/families.h"

namespace pumice::kernels::attention {
namespace {

using Kind = AttentionVariant::Kind;

// simt.glsl shares a head among four lanes, or twice as many.
constexpr int kLeastQueryLanes = 4;
constexpr int kMostQueryLanes = 8;
constexpr int kMostHeadSlices = 16;
constexpr int64_t kLeastUsefulSplits = 4;  // Of the keys, in flash-decoding.

}  // namespace

Tiling::Tiling(const DeviceProfile& profile, const Fragment& fragment, const Problem& problem)
    : profile_(profile),
      fragment_(fragment),
      table_(profile.architecture->attention),
      problem_(problem),
      units_(profile.compute_units) {}

AttentionVariant Tiling::best() const {
  if (const auto variant = for_decoding()) return *variant;
  AttentionVariant variant = problem_.half_operands ? best_on_matrix_units() : best_simt();
  // Where the choices were timed, they stand even if the estimate of registers is against them.
  while (!profile_.architecture->is_measured && register_pressure(variant) > 1) {
    const auto next = smaller(variant);
    if (!next) break;
    variant = *next;
  }
  return variant;
}

std::optional<AttentionVariant> Tiling::smaller(const AttentionVariant& variant) const {
  std::vector<AttentionVariant> all = unranked();
  // Near the end of the list, the step is to the very smallest.
  double most = kClearlySmaller * register_pressure(variant);
  if (variant.kind == Kind::kSimt) {
    const auto pressure = [&](const AttentionVariant& other) { return register_pressure(other); };
    const double least = pressure(std::ranges::min(simt_candidates(), {}, pressure));
    if (least < pressure(variant)) most = std::max(most, least);
  }
  std::erase_if(all, [&](const AttentionVariant& other) {
    return other.kind == variant.kind ? register_pressure(other) > most : other.kind != Kind::kSimt;
  });
  if (all.empty()) return std::nullopt;
  // On matrix units the queries decide the number of workgroups, which suited the device, and more keys rescale less.
  return std::ranges::min(all, {}, [&](const AttentionVariant& other) {
    const double cost =
        other.kind == Kind::kSimt ? estimate_simt_time(other) : std::abs(other.queries - variant.queries);
    return std::tuple(other.kind != variant.kind, other.head_slices, cost, -other.keys);
  });
}

double Tiling::register_pressure(const AttentionVariant& variant) const {
  return 1.0 * layout(variant).registers / register_budget(profile_, variant.subgroup_size);
}

AttentionVariant Tiling::best_on_matrix_units() const {
  if (head_size() > table_.max_whole_head) {
    const auto variant = for_wide_heads();
    return variant ? *variant : best_simt();
  }
  if (const auto variant = for_idle_units()) return *variant;
  const AttentionVariant usual = on_matrix_units(usual_subgroups(), table_.key_fragments);
  const int64_t groups = query_blocks(usual);

  // A long sequence rescales its outputs less often with long blocks of keys.
  const AttentionVariant large = on_matrix_units(2 * table_.subgroups, 2 * table_.key_fragments);
  const bool is_long = problem_.keys >= table_.min_long_key_blocks * int64_t{large.keys} && groups >= units_;
  if (is_long && has_small_heads(large) && fits(large)) {
    // A compute unit holds only one such workgroup, so a last wave that leaves many idle costs more than they gain.
    const int64_t blocks = query_blocks(large);
    const bool is_ragged = blocks > units_ && 5 * blocks < 4 * round_up(blocks, units_);
    return is_ragged ? smallest_on_matrix_units() : large;
  }
  // A large head has no room for those keys, but still gains from twice the queries.
  const AttentionVariant tall = on_matrix_units(2 * usual_subgroups(), table_.key_fragments);
  const bool is_very_long =
      problem_.keys >= table_.min_long_key_blocks * table_.min_long_key_blocks * int64_t{large.keys};
  if (is_very_long && query_blocks(tall) >= 2 * units_ && fits(tall)) return tall;

  // With more than one wave of workgroups, occupancy matters more, and short blocks of keys take less shared memory.
  const int unit_bytes = profile_.architecture->unit.shared_bytes.value_or(profile_.shared_bytes);
  const int64_t resident = std::min(unit_bytes / layout(usual).shared_bytes, table_.max_resident_workgroups);
  if (groups <= resident * units_ && fits(usual)) return usual;

  // A workgroup with twice the queries fetches each key half as often.
  const AttentionVariant wide = on_matrix_units(2 * usual_subgroups(), kLeastKeyFragments);
  const bool adds_no_padding = problem_.is_fixed && 2 * query_blocks(wide) == groups;
  const bool fills_units = groups > table_.max_resident_workgroups * units_;
  return adds_no_padding && fills_units && fits(wide) ? wide : smallest_on_matrix_units();
}

AttentionVariant Tiling::smallest_on_matrix_units() const {
  return on_matrix_units(usual_subgroups(), kLeastKeyFragments);
}

// Self-attention over a short sequence is not worth this other shader.
std::optional<AttentionVariant> Tiling::for_decoding() const {
  if (problem_.queries > table_.max_decoding_queries || problem_.is_self_attention) return std::nullopt;
  AttentionVariant variant = decoding(table_.decoding_subgroups, table_.decoding_queries);
  while (variant.queries > 1 && !fits(variant)) variant = decoding(table_.decoding_subgroups, variant.queries / 2);
  // Smaller workgroups spread a few heads over more units. The keys have no say, so a growing cache keeps its shader.
  if (query_blocks(variant) * kLeastUsefulSplits < units_)
    variant = decoding(table_.decoding_subgroups / 2, std::max(variant.queries / 2, 1));
  const bool has_room =
      problem_.queries <= variant.queries || query_blocks(variant) <= table_.max_resident_workgroups * units_;
  return has_room && fits(variant) ? std::optional(variant) : std::nullopt;
}

// While each workgroup can have a compute unit to itself, those with the fewest queries finish soonest.
std::optional<AttentionVariant> Tiling::for_idle_units() const {
  for (int query_fragments = problem_.is_fixed ? 1 : 2; query_fragments <= 2; ++query_fragments) {
    for (const int key_slices : {4, 2}) {
      const AttentionVariant variant = with_key_slices(query_fragments, key_slices);
      const bool is_half_empty = problem_.is_fixed && 2 * problem_.keys <= variant.keys;
      if (query_blocks(variant) <= units_ && !is_half_empty && fits(variant)) return variant;
    }
  }
  return std::nullopt;
}

// The fewest slices that leave a thread enough registers, or twice as many while compute units would be idle.
std::optional<AttentionVariant> Tiling::for_wide_heads() const {
  for (int slices = 1; slices <= kMostHeadSlices; slices *= 2) {
    const AttentionVariant variant = slices == 1 ? smallest_on_matrix_units() : with_head_slices(slices);
    if (!fits(variant) || register_pressure(variant) > 1) continue;
    const AttentionVariant finer = with_head_slices(2 * slices);
    const bool gains = problem_.is_fixed && finer.queries < variant.queries && query_blocks(finer) <= units_;
    return gains && fits(finer) ? finer : variant;
  }
  return std::nullopt;
}

AttentionVariant Tiling::best_simt() const {
  return std::ranges::min(simt_candidates(), {}, [&](const AttentionVariant& variant) {
    return std::pair(variant.head_slices > 1 && register_pressure(variant) > 1, estimate_simt_time(variant));
  });
}

std::vector<AttentionVariant> Tiling::simt_with_head_slices() const {
  const int lanes = std::min(profile_.subgroup_size, kMostQueryLanes);
  const int threads = static_cast<int>(std::bit_floor(static_cast<unsigned>(std::min(profile_.max_threads, 256))));
  std::vector<AttentionVariant> all;
  for (int slices = 2; slices <= kMostHeadSlices; slices *= 2) {
    const int64_t own_channels = ceil_div(head_size(), lanes * slices);
    if (own_channels > table_.max_head_size_per_lane || 4 * own_channels < table_.max_head_size_per_lane) continue;
    for (const int queries : table_.simt_queries) all.push_back(simt(lanes, queries, {threads, 1}, slices));
  }
  std::erase_if(all, [&](const AttentionVariant& variant) { return !fits(variant); });
  return all;
}

// For a head that is not sliced, the first of each list fits any device.
std::vector<AttentionVariant> Tiling::simt_candidates() const {
  const int most_lanes = std::min(profile_.subgroup_size, kMostQueryLanes);
  if (head_size() > int64_t{most_lanes} * table_.max_head_size_per_lane) return simt_with_head_slices();
  const bool fits_four = problem_.key_size + problem_.value_size <= table_.max_heads_for_four_lanes;
  const int least_lanes = fits_four ? kLeastQueryLanes : most_lanes;
  std::vector<AttentionVariant> all;
  for (const int queries : table_.simt_queries) {
    if (!problem_.is_fixed) {
      all.push_back(simt(least_lanes, queries, table_.simt_for_many_queries));
      all.push_back(simt(most_lanes, queries, table_.simt_for_few_queries));
      continue;
    }
    for (int lanes = least_lanes; lanes <= most_lanes; lanes *= 2) {
      for (const auto& block : table_.simt_blocks) all.push_back(simt(lanes, queries, block));
    }
  }
  std::erase_if(all, [&](const AttentionVariant& variant) { return !fits(variant); });
  return all;
}

// One thread's instructions, times the threads that take turns on each fp32 lane of a compute unit.
double Tiling::estimate_simt_time(const AttentionVariant& variant) const {
  const Layout sizes = layout(variant);
  const double channels = sizes.key_size + sizes.value_size;
  const double own_channels = channels / (variant.query_lanes * variant.head_slices);
  const double for_a_key = (variant.lane_queries * own_channels + table_.softmax_instructions) / variant.key_slices +
                           table_.fetch_instructions * channels / variant.threads;
  const double instructions = for_a_key * static_cast<double>(round_up(problem_.keys, variant.keys)) +
                              table_.epilogue_instructions * own_channels * variant.lane_queries / 4;
  const auto threads = static_cast<double>(ceil_div(query_blocks(variant), units_) * variant.threads);
  return instructions * (threads / profile_.architecture->unit.fp32_lanes + table_.idleness);
}

std::vector<AttentionVariant> Tiling::candidates() const {
  std::vector<AttentionVariant> all = unranked();
  const AttentionVariant first = best();
  std::erase(all, first);
  all.insert(all.begin(), first);
  return all;
}

std::vector<AttentionVariant> Tiling::unranked() const {
  std::vector<AttentionVariant> all;
  const auto add = [&](const AttentionVariant& variant) {
    if (fits(variant) && std::ranges::count(all, variant) == 0) all.push_back(variant);
  };
  if (problem_.queries <= table_.max_decoding_queries) std::ranges::for_each(decoding_candidates(), add);
  if (problem_.half_operands) {
    // Half, once and twice the table's sizes.
    for (const int halves : {1, 2, 4}) {
      for (int fragments = kLeastKeyFragments; fragments <= 2 * table_.key_fragments; fragments *= 2)
        add(on_matrix_units(table_.subgroups * halves / 2, fragments));
      for (const int key_slices : {2, 4}) add(with_key_slices(halves, key_slices));
    }
    // A slice has at least two steps of channels.
    const int step = fragment_.order.value().step();
    for (int slices = 2; slices <= kMostHeadSlices && 2 * slices * step <= head_size(); slices *= 2)
      add(with_head_slices(slices));
  }
  // In fp16 these are the last resort, for a head that no variant on the matrix units has the registers for.
  if (!problem_.half_operands || !profile_.architecture->is_measured || head_size() > table_.max_whole_head)
    std::ranges::for_each(simt_candidates(), add);
  return all;
}

bool Tiling::fits(const AttentionVariant& variant) const {
  const Layout sizes = layout(variant);
  return sizes.shared_bytes <= profile_.shared_bytes && variant.threads <= profile_.max_threads &&
         (variant.kind != Kind::kDecoding || sizes.key_size <= sizes.chunk * variant.subgroup_size);
}

int64_t Tiling::query_blocks(const AttentionVariant& variant) const {
  return problem_.batch * ceil_div(problem_.queries, variant.queries);
}

int Tiling::usual_subgroups() const { return std::min(table_.subgroups, profile_.max_threads / fragment_.threads); }

bool Tiling::has_small_heads(const AttentionVariant& variant) const {
  const Layout sizes = layout(variant);
  return sizes.key_size + sizes.value_size <= table_.max_small_heads;
}

// Each subgroup has one fragment of queries.
AttentionVariant Tiling::on_matrix_units(int subgroups, int key_fragments) const {
  return {.kind = Kind::kMma,
          .threads = subgroups * fragment_.threads,
          .queries = subgroups * fragment_.shape.m,
          .keys = key_fragments * fragment_.shape.n,
          .subgroup_size = profile_.subgroup_size};
}

AttentionVariant Tiling::with_key_slices(int query_fragments, int key_slices) const {
  AttentionVariant variant = on_matrix_units(query_fragments, kLeastKeyFragments * key_slices);
  variant.threads *= key_slices;
  variant.key_slices = key_slices;
  return variant;
}

AttentionVariant Tiling::with_head_slices(int head_slices) const {
  const int subgroups = std::min(2 * usual_subgroups(), profile_.max_threads / fragment_.threads);
  AttentionVariant variant = on_matrix_units(std::max(subgroups / head_slices, 1), kLeastKeyFragments);
  variant.threads *= head_slices;
  variant.head_slices = head_slices;
  return variant;
}

std::vector<AttentionVariant> Tiling::decoding_candidates() const {
  std::vector<AttentionVariant> all;
  for (int queries = table_.decoding_queries; queries > 0; queries /= 2) {
    for (const int halves : {2, 1, 4}) {
      const AttentionVariant usual = decoding(table_.decoding_subgroups * halves / 2, queries);
      AttentionVariant shorter = usual;
      AttentionVariant less_split = usual;
      shorter.keys /= std::min(table_.decoding_keys_per_thread, 2);
      less_split.split_blocks *= 4;
      all.insert(all.end(), {usual, shorter, less_split});
    }
  }
  return all;
}

AttentionVariant Tiling::decoding(int subgroups, int most_queries) const {
  AttentionVariant variant{.kind = Kind::kDecoding,
                           .threads = 1,
                           .queries = 1,
                           .split_blocks = table_.key_blocks_per_split,
                           .subgroup_size = profile_.subgroup_size};
  const Layout sizes = layout(variant);
  // The lanes that share a key must be of one subgroup.
  while (variant.subgroup_size < std::min(sizes.key_size / sizes.chunk, profile_.max_subgroup_size))
    variant.subgroup_size *= 2;
  const int threads = std::min(profile_.max_threads, subgroups * variant.subgroup_size);
  variant.threads = static_cast<int>(std::bit_floor(static_cast<unsigned>(threads)));
  variant.keys = table_.decoding_keys_per_thread * variant.threads * sizes.chunk / sizes.key_size;
  // Each lane of a key keeps the softmax of one query, and in the end each thread has at most one chunk of an output.
  const int key_lanes = sizes.key_size / sizes.chunk;
  const int most = std::min({most_queries, key_lanes, variant.threads / key_lanes});
  while (variant.queries < problem_.queries && 2 * variant.queries <= most) variant.queries *= 2;
  return variant;
}

AttentionVariant Tiling::simt(int query_lanes, int lane_queries, const Architecture::Attention::SimtBlock& block,
                              int head_slices) const {
  AttentionVariant variant{.kind = Kind::kSimt,
                           .threads = block.threads,
                           .queries = block.threads / (block.key_slices * head_slices * query_lanes) * lane_queries,
                           .key_slices = block.key_slices,
                           .head_slices = head_slices,
                           .query_lanes = query_lanes,
                           .lane_queries = lane_queries,
                           .subgroup_size = profile_.subgroup_size};
  if (profile_.architecture->unit.lanes_share_registers && profile_.min_subgroup_size != 0)
    variant.subgroup_size = std::max(profile_.min_subgroup_size, query_lanes);
  const int runs = has_small_heads(variant) ? table_.simt_key_runs : table_.simt_key_runs / 2;
  variant.keys = kKeyRun * (head_slices > 1 ? 1 : std::max(block.key_slices, runs));
  return variant;
}

}  // namespace pumice::kernels::attention
