#include "kernels/attention_block.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <optional>

#include "base/numbers.h"

namespace pumice::kernels {
namespace {

using Block = AttentionBlock;

// Up to this many queries, as when a language model decodes, each may have a workgroup.
constexpr int kFewQueries = 16;
constexpr int kKeysOfATeam = 4;  // In each block of glsl/attention_single.glsl.
// Of depth and width together, in glsl/attention_plain.glsl. Beyond it registers run short, and a team has eight.
constexpr int kLargestForFourThreads = 96;

class Chooser {
 public:
  Chooser(const DeviceProfile& profile, const AttentionProblem& problem)
      : profile_(profile),
        problem_(problem),
        quads_(profile.has_quads()),
        worker_threads_(quads_ ? 32 : profile.subgroup_size),
        units_(profile.compute_units) {}

  Block choose() const {
    if (const auto block = for_decoding()) return *block;
    if (!problem_.half_operands)
      return std::ranges::min(plain_blocks(), {}, [&](const Block& block) { return estimate_plain_time(block); });
    if (const auto block = for_idle_units()) return *block;

    const int workers = std::min(4, profile_.max_threads / worker_threads_);
    const Block usual = on_matrices(workers, 4);
    const int64_t groups = usual.tiles(problem_);
    // A long sequence rescales less often with long blocks.
    const Block large = on_matrices(8, 8);
    const bool is_long = problem_.keys >= 4 * int64_t{large.keys} && groups >= units_;
    if (quads_ && is_long && large.depth + large.width <= 128 && fits(large)) return large;

    // Many short ones gain more from room for more workgroups, which share a unit's shared memory.
    const int64_t resident = std::min(profile_.shared_bytes / usual.shared_bytes(profile_), 2);
    if (groups <= resident * units_ && fits(usual)) return usual;
    // Twice the queries stage each key half as often.
    const Block wide = on_matrices(2 * workers, 2);
    const bool adds_no_padding = problem_.is_fixed && 2 * wide.tiles(problem_) == groups;
    return quads_ && adds_no_padding && groups > 2 * units_ && fits(wide) ? wide : on_matrices(workers, 2);
  }

  std::vector<Block> promising() const {
    std::vector<Block> all = problem_.half_operands ? std::vector<Block>() : plain_blocks();
    for (const int workers : {2, 4, 8}) {
      if (problem_.queries <= kFewQueries) all.push_back(single(128 * workers));
      if (!problem_.half_operands) continue;
      for (const int key_fragments : {2, 4, 8}) all.push_back(on_matrices(workers, key_fragments));
      if (quads_) all.push_back(sharing_keys(workers / 2, 4));
    }
    std::erase_if(all, [&](const Block& block) { return !fits(block); });
    return all;
  }

 private:
  // A short sequence that attends to itself is not worth this other shader.
  std::optional<Block> for_decoding() const {
    const Block block = single(static_cast<int>(
        std::bit_floor(static_cast<unsigned>(std::min(profile_.max_threads, 16 * profile_.subgroup_size)))));
    const bool is_decoding = problem_.queries <= kFewQueries && !problem_.has_as_many_keys;
    const bool has_room = problem_.queries == 1 || block.tiles(problem_) <= 2 * units_;
    return is_decoding && has_room && fits(block) ? std::optional(block) : std::nullopt;
  }

  // While each workgroup can have a unit, the smallest finish soonest.
  std::optional<Block> for_idle_units() const {
    for (int query_workers = problem_.is_fixed ? 1 : 2; quads_ && query_workers <= 2; ++query_workers) {
      for (const int key_workers : {4, 2}) {
        const Block block = sharing_keys(query_workers, key_workers);
        const bool is_half_empty = problem_.is_fixed && 2 * problem_.keys <= block.keys;
        if (block.tiles(problem_) <= units_ && !is_half_empty && fits(block)) return block;
      }
    }
    return std::nullopt;
  }

  // Each worker has one fragment of queries.
  Block on_matrices(int workers, int key_fragments) const {
    const MatrixShape fragment = attention_fragment(profile_);
    return {.kind = quads_ ? Block::Kind::kRegisters : Block::Kind::kStaged,
            .threads = workers * worker_threads_,
            .queries = workers * fragment.rows,
            .keys = key_fragments * fragment.columns,
            .depth = static_cast<int>(round_up(problem_.depth, quads_ ? 32 : fragment.depth)),
            .width = static_cast<int>(round_up(problem_.width, quads_ ? 32 : fragment.columns))};
  }

  // Each worker has two fragments of keys.
  Block sharing_keys(int query_workers, int key_workers) const {
    Block block = on_matrices(query_workers, 2 * key_workers);
    block.threads *= key_workers;
    block.key_workers = key_workers;
    return block;
  }

  Block single(int threads) const {
    const int chunk = problem_.half_operands ? 8 : 4;
    const auto head = static_cast<int>(
        std::bit_ceil(static_cast<uint64_t>(std::max({problem_.depth, problem_.width, int64_t{chunk}}))));
    return {.kind = Block::Kind::kSingle,
            .chunk = chunk,
            .threads = threads,
            .queries = 1,
            .keys = kKeysOfATeam * threads * chunk / head,
            .depth = head,
            .width = head};
  }

  // A worker is 32 threads, whatever the subgroups.
  Block plain(int team, int query_workers, int key_workers) const {
    Block block{.kind = Block::Kind::kPlain,
                .chunk = 4,
                .threads = 32 * query_workers * key_workers,
                .queries = 32 * query_workers * 4 / team,
                .depth = static_cast<int>(round_up(problem_.depth, 4 * team)),
                .width = static_cast<int>(round_up(problem_.width, 4 * team)),
                .key_workers = key_workers,
                .team = team};
    block.keys = kAttentionRun * std::max(key_workers, block.depth + block.width <= 128 ? 4 : 2);
    return block;
  }

  // Never empty: the first fits any device.
  std::vector<Block> plain_blocks() const {
    const int largest_team = std::min(profile_.subgroup_size, 8);
    const int least_team = problem_.depth + problem_.width <= kLargestForFourThreads ? 4 : largest_team;
    std::vector<Block> all;
    if (problem_.is_fixed) {
      for (int team = least_team; team <= largest_team; team *= 2) {
        for (const auto& [query_workers, key_workers] : {std::pair(2, 2), {4, 1}, {1, 4}, {2, 4}, {1, 8}})
          all.push_back(plain(team, query_workers, key_workers));
      }
    } else {
      all = {plain(least_team, 2, 2), plain(largest_team, 1, 4)};
    }
    std::erase_if(all, [&](const Block& block) { return !fits(block); });
    return all;
  }

  // A thread's instructions, times the threads that take turns at each of a unit's 128 lanes. The constants are those
  // whose choices lost the least on an H100.
  double estimate_plain_time(const Block& block) const {
    const double head = block.depth + block.width;
    const double share = head / block.team;
    const double for_a_key = (4 * share + 30) / block.key_workers + 4 * head / block.threads;
    const double instructions = for_a_key * static_cast<double>(round_up(problem_.keys, block.keys)) + 50 * share;
    return instructions * (static_cast<double>(ceil_div(block.tiles(problem_), units_)) * block.threads / 128 + 0.5);
  }

  bool fits(const Block& block) const {
    return block.shared_bytes(profile_) <= profile_.shared_bytes && block.threads <= profile_.max_threads &&
           (block.kind != Block::Kind::kSingle || block.depth <= block.chunk * profile_.subgroup_size);
  }

  const DeviceProfile& profile_;
  const AttentionProblem& problem_;
  bool quads_;
  int worker_threads_;
  int64_t units_;
};

}  // namespace

// As the skeletons lay it out.
int Block::shared_bytes(const DeviceProfile& profile) const {
  const int depth_chunks = depth / chunk;
  const int width_chunks = width / chunk;
  const int keys_and_values = keys * (depth_chunks + 1 + width_chunks + 1);
  switch (kind) {
    case Kind::kSingle: return 16 + part_bytes() * threads / profile.subgroup_size;
    case Kind::kPlain: return 16 * std::max(keys * (depth_chunks + width_chunks), width_chunks / team * threads);
    case Kind::kRegisters:
      return 16 * std::max(keys_and_values + 3 * keys, key_workers > 1 ? (width_chunks + 1) * threads : 0);
    default: return 16 * std::max(keys_and_values + queries * (keys / 4 + 1), queries * (depth_chunks + 1));
  }
}

int64_t Block::tiles(const AttentionProblem& problem) const {
  return problem.batch * ceil_div(problem.queries, queries);
}

std::string Block::name() const {
  return fmt::format("attention queries={} keys={} threads={}{}", queries, keys, threads,
                     kind == Kind::kPlain ? fmt::format(" team={}", team) : "");
}

MatrixShape attention_fragment(const DeviceProfile& profile) {
  return profile.has_quads() ? MatrixShape{16, 16, 16} : *profile.matrix;
}

Block choose_block(const DeviceProfile& profile, const AttentionProblem& problem) {
  return Chooser(profile, problem).choose();
}

std::vector<Block> promising_blocks(const DeviceProfile& profile, const AttentionProblem& problem) {
  return Chooser(profile, problem).promising();
}

}  // namespace pumice::kernels
