// The kernel for Attention.
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/numbers.h"
#include "kernels/embedded_glsl.h"
#include "kernels/operand.h"

namespace pumice::kernels {

using namespace ir;

namespace {

constexpr int kChunk = 8;
// Up to this many queries, as when a language model decodes, workgroups share the keys instead.
constexpr int kFewQueries = 16;
constexpr int kMostSplits = 16;
constexpr int kPartBytes = 48;  // Of Part, in glsl/attention_operands.glsl.

struct Block {
  int workers = 0;        // Subgroups, each with one fragment of queries.
  int key_fragments = 0;  // In one step of the online softmax.
  bool splits_keys = false;
};

class AttentionKernel : public Kernel {
 public:
  explicit AttentionKernel(const Target& target)
      : target_(target),
        attention_(*target.node.as<Attention>()),
        quads_(target.profile.has_quads()),
        fragment_(quads_ ? MatrixShape{16, 16, 16} : *target.profile.matrix),
        worker_threads_(quads_ ? 32 : target.profile.subgroup_size),
        kept_(extents_of(target.node.kept)),
        reduced_(extents_of(target.node.reduced)),
        depth_(static_cast<int>(round_up(reduced_[1].offset(), quads_ ? 32 : fragment_.depth))),
        width_(static_cast<int>(round_up(kept_[2].offset(), quads_ ? 32 : fragment_.columns))) {}

  Dispatch plan(Evaluator& sizes) const override {
    Block block{.workers = std::min(4, target_.profile.max_threads / worker_threads_), .key_fragments = 4};
    const int64_t groups = sizes(kept_[0]) * pumice::ceil_div(sizes(kept_[1]), queries(block));
    const int64_t units = target_.profile.compute_units;
    // A long sequence rescales less often with long blocks. Many short ones gain more from room for more workgroups.
    const Block large{.workers = 8, .key_fragments = 8};
    const bool is_long = sizes(reduced_[0]) >= 4 * int64_t{keys(large)} && groups >= units && depth_ + width_ <= 128;
    if (quads_ && is_long && fits(large)) return dispatch(sizes, large);
    if (groups > 2 * units || !fits(block)) block.key_fragments = 2;
    block.splits_keys = 2 * groups <= units && can_split(sizes, block);
    return dispatch(sizes, block);
  }

  std::vector<Dispatch> alternatives(Evaluator& sizes) const override {
    std::vector<Dispatch> all;
    for (const int workers : {2, 4, 8}) {
      for (const int key_fragments : {2, 4, 8}) {
        if (!fits({workers, key_fragments})) continue;
        all.push_back(dispatch(sizes, {workers, key_fragments}));
        if (can_split(sizes, {workers, key_fragments})) all.push_back(dispatch(sizes, {workers, key_fragments, true}));
      }
    }
    return all;
  }

 private:
  int queries(const Block& block) const { return block.workers * fragment_.rows; }
  int keys(const Block& block) const { return block.key_fragments * fragment_.columns; }

  // A free number of keys counts as many, so that a growing cache keeps its shader.
  bool can_split(Evaluator& sizes, const Block& block) const {
    return sizes(kept_[1]) <= std::min(kFewQueries, queries(block)) && reduced_[0] != kept_[1] &&
           !proves_at_most(reduced_[0], 3 * keys(block));
  }
  Dim splits(const Block& block) const {
    return block.splits_keys ? min(max(ceil_div(reduced_[0], keys(block)), 1), kMostSplits) : 1;
  }

  bool fits(const Block& block) const {
    return shared_bytes(block) <= target_.profile.shared_bytes &&
           block.workers * worker_threads_ <= target_.profile.max_threads;
  }

  // As the skeletons lay it out.
  int shared_bytes(const Block& block) const {
    const int keys_and_values = keys(block) * (depth_ / kChunk + 1 + width_ / kChunk + 1);
    if (quads_) return 16 * (keys_and_values + 3 * keys(block));
    return 16 *
           std::max(keys_and_values + queries(block) * (keys(block) / 4 + 1), queries(block) * (depth_ / kChunk + 1));
  }

  Dispatch dispatch(Evaluator& sizes, const Block& block) const {
    const int64_t tiles = sizes(kept_[0]) * pumice::ceil_div(sizes(kept_[1]), queries(block));
    const int64_t groups = tiles * sizes(splits(block));
    return {.variant = fmt::format("attention workers={} key_fragments={}{}", block.workers, block.key_fragments,
                                   block.splits_keys ? " split" : ""),
            .write_shader = [this, block](IndexWidth width) { return write(block, width); },
            .groups = groups,
            .scratch_bytes = block.splits_keys ? groups * sizes(kept_[1]) * (width_ / kChunk) * kPartBytes : 0,
            .counters = block.splits_keys ? tiles : 0};
  }

  Shader write(const Block& block, IndexWidth width) const {
    const Node& node = target_.node;
    const Axis batch{"batch", node.kept[0]};
    const Axis query{"query", node.kept[1], queries(block)};
    const Axis column{"column", node.kept[2], width_};
    const Axis key{"key", node.reduced[0], keys(block)};
    const Axis summed_key{.name = "key", .variable = key.variable, .block = key.block, .is_summed = true};
    const Axis depth{.name = "depth", .variable = node.reduced[1], .block = depth_, .is_summed = true};
    // With quads each worker fetches its own queries, a chunk for each thread of a quad.
    const Axis own_queries{"query", node.kept[1], query.block / block.workers};
    const Axis depth_step{.name = "depth", .variable = depth.variable, .block = 4 * kChunk, .is_summed = true};
    const int threads = block.workers * worker_threads_;

    ShaderWriter shader(target_, width);
    quads_ ? shader.use_quads() : shader.use_matrices();
    shader.define({{"FRAGMENT_ROWS", fragment_.rows},
                   {"FRAGMENT_COLUMNS", fragment_.columns},
                   {"FRAGMENT_DEPTH", fragment_.depth},
                   {"THREADS", threads},
                   {"QUERIES", query.block},
                   {"KEYS", key.block},
                   {"DEPTH", depth_},
                   {"WIDTH", width_},
                   {"SPLITS_KEYS", block.splits_keys},
                   {"MOST_SPLITS", kMostSplits},
                   {"NAN_ROWS_ARE_ZERO", attention_.nan_rows_are_zero}});
    shader.define_size("BATCH", kept_[0]);
    shader.define_size("QUERY_BLOCKS", query.blocks());
    shader.define_size("KEY_BLOCKS", key.blocks());
    shader.define_size("SPLITS", splits(block));
    if (block.splits_keys) {
      shader.use_scratch();
      shader.define_size("ALL_QUERIES", kept_[1]);
    }
    if (quads_) shader.define_size("WORKER_BLOCKS", own_queries.blocks());

    CodeWriter score(shader, kChunk);
    const std::array score_axes{batch, query, key};
    const Index at = element_arguments(score, score_axes);
    score.assume(Expr::result(0, DataType::kFloat32), "product", kChunk);
    const Expr scores = Point(score, score_axes, at)(attention_.score);
    score.assign("score", where(below(at[2], reduced_[0]), scores, lowest(DataType::kFloat32)));

    const std::string operands = fill(
        "attention_operands.glsl",
        {{"fetch_queries", quads_ ? write_fetch(shader, attention_.query, kChunk, 32, batch, own_queries, depth_step)
                                  : write_fetch(shader, attention_.query, kChunk, threads, batch, query, depth)},
         {"fetch_keys", write_fetch(shader, attention_.key, kChunk, threads, batch, key, depth)},
         {"fetch_values", write_fetch(shader, attention_.values, kChunk, threads, batch, summed_key, column)},
         {"score", score.finish()},
         {"finish", write_finish(shader, node, 1, kChunk, std::array{batch, query, column})}});
    return shader.finish(fmt::format("{}\n{}\n{}", operands, quads_ ? embedded_glsl("quads.glsl") : "",
                                     embedded_glsl(quads_ ? "attention_registers.glsl" : "attention_staged.glsl")));
  }

  Target target_;
  const Attention& attention_;
  bool quads_;
  MatrixShape fragment_;
  int worker_threads_;
  Shape kept_;     // Batch, queries, columns.
  Shape reduced_;  // Keys, depth.
  int depth_;      // Of a query or key, and the width of a value, in whole fragments.
  int width_;
};

}  // namespace

std::unique_ptr<Kernel> make_attention_kernel(const Target& target) {
  return std::make_unique<AttentionKernel>(target);
}

}  // namespace pumice::kernels
