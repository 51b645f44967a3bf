// The kernel for Attention.
#include <fmt/format.h>

#include <array>

#include "kernels/attention_block.h"
#include "kernels/embedded_glsl.h"
#include "kernels/operand.h"

namespace pumice::kernels {

using namespace ir;

namespace {

using Block = AttentionBlock;

constexpr int kChunk = kAttentionChunk;
// These are for glsl/attention_single.glsl.
constexpr int kBlocksOfASplit = 4;
constexpr int kMostSplits = 16;

class AttentionKernel : public Kernel {
 public:
  explicit AttentionKernel(const Target& target)
      : target_(target),
        attention_(*target.node.as<Attention>()),
        fragment_(attention_fragment(target.profile)),
        kept_(extents_of(target.node.kept)),
        reduced_(extents_of(target.node.reduced)) {}

  Dispatch plan(Evaluator& sizes) const override {
    const AttentionProblem problem = problem_for(sizes);
    return dispatch(sizes, problem, choose_block(target_.profile, problem));
  }

  std::vector<Dispatch> neighbours(Evaluator& sizes) const override {
    std::vector<Dispatch> all;
    for (const Scaled& scaled : nearby(sizes)) {
      const AttentionProblem problem = problem_for(scaled);
      all.push_back(dispatch(sizes, problem, choose_block(target_.profile, problem)));
    }
    return all;
  }

  std::vector<Dispatch> alternatives(Evaluator& sizes) const override {
    const AttentionProblem problem = problem_for(sizes);
    std::vector<Dispatch> all;
    for (const Block& block : promising_blocks(target_.profile, problem))
      all.push_back(dispatch(sizes, problem, block));
    return all;
  }

 private:
  AttentionProblem problem_for(auto& sizes) const {
    return {.batch = sizes(kept_[0]),
            .queries = sizes(kept_[1]),
            .keys = sizes(reduced_[0]),
            .depth = reduced_[1].offset(),
            .width = kept_[2].offset(),
            .is_fixed = is_static(kept_) && is_static(reduced_),
            .has_as_many_keys = reduced_[0] == kept_[1]};
  }

  // A parameter and no variant, so that a growing cache keeps its shader.
  Dim splits(const Block& block) const {
    return min(max(ceil_div(reduced_[0], kBlocksOfASplit * block.keys), 1), kMostSplits);
  }

  Dispatch dispatch(Evaluator& sizes, const AttentionProblem& problem, const Block& block) const {
    const int64_t tiles = block.tiles(problem);
    Dispatch dispatch{.variant = block.name(),
                      .write_shader = [this, block](IndexWidth width) { return write(block, width); },
                      .groups = tiles};
    if (block.kind != Block::Kind::kSingle) return dispatch;
    dispatch.groups *= sizes(splits(block));
    dispatch.scratch_bytes = dispatch.groups * (block.width / kChunk) * kAttentionPartBytes;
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
    const bool in_registers = block.kind == Block::Kind::kRegisters;
    const int outputs = in_registers ? 4 : kChunk;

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
                   {"OUTPUTS", outputs},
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
    } else if (in_registers) {
      // Each worker fetches its own queries, a chunk for each thread of a quad.
      const Axis own_queries{"query", node.kept[1], fragment_.rows};
      shader.use_quads();
      shader.define({{"KEY_WORKERS", block.key_workers}});
      shader.define_size("KEY_COUNT", reduced_[0]);
      shader.define_size("QUERY_FRAGMENTS", own_queries.blocks());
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
    score.assign("score", in_registers ? inside : where(below(at[2], reduced_[0]), inside, lowest(DataType::kFloat32)));

    holes["score"] = score.finish();
    holes["fetch_keys"] = write_fetch(shader, attention_.key, kChunk, block.threads, batch, key, depth);
    holes["fetch_values"] = write_fetch(shader, attention_.values, kChunk, block.threads, batch, summed_key, column);
    holes["finish"] = write_finish(shader, node, 1, outputs, std::array{batch, query, column});
    return shader.finish(fmt::format("{}\n{}", fill("attention_operands.glsl", holes), skeleton));
  }

  Target target_;
  const Attention& attention_;
  MatrixShape fragment_;
  Shape kept_;     // Batch, queries, columns.
  Shape reduced_;  // Keys, depth.
};

}  // namespace

std::unique_ptr<Kernel> make_attention_kernel(const Target& target) {
  return std::make_unique<AttentionKernel>(target);
}

}  // namespace pumice::kernels
