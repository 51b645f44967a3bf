// The kernel for Attention.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>

#include "base/numbers.h"
#include "kernels/embedded_glsl.h"
#include "kernels/operand.h"

namespace pumice::kernels {

using namespace ir;

namespace {

constexpr int kChunk = 8;
// Up to this many queries, as when a language model decodes, each may have a workgroup.
constexpr int kFewQueries = 16;
// These are for glsl/attention_single.glsl.
constexpr int kOwnKeys = 4;  // Of a team, in each block.
constexpr int kBlocksOfASplit = 4;
constexpr int kMostSplits = 16;
constexpr int kPartBytes = 48;

struct Block {
  enum class Kind : uint8_t { kStaged, kRegisters, kSingle } kind{};
  int threads = 0;
  int queries = 0;
  int keys = 0;   // In one step of the online softmax.
  int depth = 0;  // Of a query or key, and the width of a value, both padded.
  int width = 0;
};

class AttentionKernel : public Kernel {
 public:
  explicit AttentionKernel(const Target& target)
      : target_(target),
        attention_(*target.node.as<Attention>()),
        quads_(target.profile.has_quads()),
        fragment_(quads_ ? MatrixShape{16, 16, 16} : *target.profile.matrix),
        kept_(extents_of(target.node.kept)),
        reduced_(extents_of(target.node.reduced)) {}

  Dispatch plan(Evaluator& sizes) const override {
    return dispatch(sizes, choose_block(sizes(kept_[0]), sizes(kept_[1]), sizes(reduced_[0])));
  }

  std::vector<Dispatch> neighbours(Evaluator& sizes) const override {
    std::vector<Dispatch> all;
    for (const Scaled& scaled : nearby(sizes))
      all.push_back(dispatch(sizes, choose_block(scaled(kept_[0]), scaled(kept_[1]), scaled(reduced_[0]))));
    return all;
  }

  std::vector<Dispatch> alternatives(Evaluator& sizes) const override {
    std::vector<Dispatch> all;
    for (const int workers : {2, 4, 8}) {
      for (const int key_fragments : {2, 4, 8}) {
        if (const Block block = on_matrices(workers, key_fragments); fits(block)) all.push_back(dispatch(sizes, block));
      }
      if (sizes(kept_[1]) <= kFewQueries && fits(single(128 * workers)))
        all.push_back(dispatch(sizes, single(128 * workers)));
    }
    return all;
  }

 private:
  int worker_threads() const { return quads_ ? 32 : target_.profile.subgroup_size; }

  // Each worker has one fragment of queries.
  Block on_matrices(int workers, int key_fragments) const {
    return {.kind = quads_ ? Block::Kind::kRegisters : Block::Kind::kStaged,
            .threads = workers * worker_threads(),
            .queries = workers * fragment_.rows,
            .keys = key_fragments * fragment_.columns,
            .depth = static_cast<int>(round_up(reduced_[1].offset(), quads_ ? 32 : fragment_.depth)),
            .width = static_cast<int>(round_up(kept_[2].offset(), quads_ ? 32 : fragment_.columns))};
  }

  Block single(int threads) const {
    const auto head = static_cast<int>(
        std::bit_ceil(static_cast<uint64_t>(std::max({reduced_[1].offset(), kept_[2].offset(), int64_t{kChunk}}))));
    return {Block::Kind::kSingle, threads, 1, kOwnKeys * threads * kChunk / head, head, head};
  }

  Block choose_block(int64_t batch, int64_t queries, int64_t keys) const {
    const DeviceProfile& profile = target_.profile;
    const int64_t units = profile.compute_units;
    // A short sequence that attends to itself is not worth another shader.
    const bool is_decoding = queries <= kFewQueries && reduced_[0] != kept_[1];
    const Block alone = single(static_cast<int>(
        std::bit_floor(static_cast<unsigned>(std::min(profile.max_threads, 16 * profile.subgroup_size)))));
    if (is_decoding && (queries == 1 || batch * queries <= 2 * units) && fits(alone)) return alone;

    const int workers = std::min(4, profile.max_threads / worker_threads());
    const Block usual = on_matrices(workers, 4);
    const int64_t groups = batch * pumice::ceil_div(queries, usual.queries);
    // A long sequence rescales less often with long blocks. Many short ones gain more from room for more workgroups.
    const Block large = on_matrices(8, 8);
    const bool is_long = keys >= 4 * int64_t{large.keys} && groups >= units && large.depth + large.width <= 128;
    if (quads_ && is_long && fits(large)) return large;
    return groups > 2 * units || !fits(usual) ? on_matrices(workers, 2) : usual;
  }

  // A parameter and no variant, so that a growing cache keeps its shader.
  Dim splits(const Block& block) const {
    return min(max(ceil_div(reduced_[0], kBlocksOfASplit * block.keys), 1), kMostSplits);
  }

  bool fits(const Block& block) const {
    const DeviceProfile& profile = target_.profile;
    return shared_bytes(block) <= profile.shared_bytes && block.threads <= profile.max_threads &&
           (block.kind != Block::Kind::kSingle || block.depth <= kChunk * profile.subgroup_size);
  }

  // As the skeletons lay it out.
  int shared_bytes(const Block& block) const {
    const int depth_chunks = block.depth / kChunk;
    const int keys_and_values = block.keys * (depth_chunks + 1 + block.width / kChunk + 1);
    switch (block.kind) {
      case Block::Kind::kSingle: return 16 + kPartBytes * depth_chunks * block.threads / target_.profile.subgroup_size;
      case Block::Kind::kRegisters: return 16 * (keys_and_values + 3 * block.keys);
      default:
        return 16 *
               std::max(keys_and_values + block.queries * (block.keys / 4 + 1), block.queries * (depth_chunks + 1));
    }
  }

  Dispatch dispatch(Evaluator& sizes, const Block& block) const {
    const int64_t tiles = sizes(kept_[0]) * pumice::ceil_div(sizes(kept_[1]), block.queries);
    Dispatch dispatch{.variant = fmt::format("attention queries={} keys={}", block.queries, block.keys),
                      .write_shader = [this, block](IndexWidth width) { return write(block, width); },
                      .groups = tiles};
    if (block.kind != Block::Kind::kSingle) return dispatch;
    dispatch.groups *= sizes(splits(block));
    dispatch.scratch_bytes = dispatch.groups * (block.width / kChunk) * kPartBytes;
    dispatch.counters = tiles;
    return dispatch;
  }

  Shader write(const Block& block, IndexWidth width) const {
    const Node& node = target_.node;
    const Axis batch{"batch", node.kept[0]};
    const Axis query{"query", node.kept[1], block.queries};
    const Axis column{"column", node.kept[2], block.width};
    const Axis key{"key", node.reduced[0], block.keys};
    const Axis summed_key{.name = "key", .variable = key.variable, .block = key.block, .is_summed = true};
    const Axis depth{.name = "depth", .variable = node.reduced[1], .block = block.depth, .is_summed = true};
    const int scores = block.kind == Block::Kind::kSingle ? 1 : kChunk;

    ShaderWriter shader(target_, width);
    shader.define({{"FRAGMENT_ROWS", fragment_.rows},
                   {"FRAGMENT_COLUMNS", fragment_.columns},
                   {"FRAGMENT_DEPTH", fragment_.depth},
                   {"THREADS", block.threads},
                   {"QUERIES", block.queries},
                   {"KEYS", block.keys},
                   {"DEPTH", block.depth},
                   {"WIDTH", block.width},
                   {"SCORES", scores},
                   {"NAN_ROWS_ARE_ZERO", attention_.nan_rows_are_zero}});
    shader.define_size("BATCH", kept_[0]);
    shader.define_size("QUERY_BLOCKS", query.blocks());
    shader.define_size("KEY_BLOCKS", key.blocks());

    Holes holes;
    std::string skeleton;
    const auto fetch_queries = [&](int threads, const Axis& lines, const Axis& along) {
      holes["fetch_queries"] = write_fetch(shader, attention_.query, kChunk, threads, batch, lines, along);
    };
    if (block.kind == Block::Kind::kSingle) {
      shader.use_subgroups();
      shader.use(DataType::kFloat16);
      shader.use_scratch();
      shader.define_size("SPLITS", splits(block));
      fetch_queries(block.depth / kChunk, query, depth);
      skeleton = embedded_glsl("attention_single.glsl");
    } else if (block.kind == Block::Kind::kRegisters) {
      // Each worker fetches its own queries, a chunk for each thread of a quad.
      const Axis own_queries{"query", node.kept[1], fragment_.rows};
      shader.use_quads();
      shader.define_size("WORKER_BLOCKS", own_queries.blocks());
      fetch_queries(32, own_queries,
                    {.name = "depth", .variable = depth.variable, .block = 4 * kChunk, .is_summed = true});
      skeleton = fmt::format("{}\n{}", embedded_glsl("quads.glsl"), embedded_glsl("attention_registers.glsl"));
    } else {
      shader.use_matrices();
      fetch_queries(block.threads, query, depth);
      skeleton = embedded_glsl("attention_staged.glsl");
    }

    CodeWriter score(shader, scores);
    const std::array score_axes{batch, query, key};
    const Index at = element_arguments(score, score_axes);
    score.assume(Expr::result(0, DataType::kFloat32), "product", scores);
    const Expr inside = Point(score, score_axes, at)(attention_.score);
    score.assign("score", where(below(at[2], reduced_[0]), inside, lowest(DataType::kFloat32)));

    holes["score"] = score.finish();
    holes["fetch_keys"] = write_fetch(shader, attention_.key, kChunk, block.threads, batch, key, depth);
    holes["fetch_values"] = write_fetch(shader, attention_.values, kChunk, block.threads, batch, summed_key, column);
    holes["finish"] = write_finish(shader, node, 1, kChunk, std::array{batch, query, column});
    return shader.finish(fmt::format("{}\n{}", fill("attention_operands.glsl", holes), skeleton));
  }

  Target target_;
  const Attention& attention_;
  bool quads_;
  MatrixShape fragment_;
  Shape kept_;     // Batch, queries, columns.
  Shape reduced_;  // Keys, depth.
};

}  // namespace

std::unique_ptr<Kernel> make_attention_kernel(const Target& target) {
  return std::make_unique<AttentionKernel>(target);
}

}  // namespace pumice::kernels
