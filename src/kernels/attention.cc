// The kernel for Attention.
#include <fmt/format.h>

#include <array>

#include "base/numbers.h"
#include "kernels/attention_block.h"
#include "kernels/embedded_glsl.h"
#include "kernels/operand.h"

namespace pumice::kernels {

using namespace ir;

namespace {

using Block = AttentionBlock;

// These are for glsl/attention_single.glsl.
constexpr int kBlocksOfASplit = 4;
constexpr int kMostSplits = 16;

class AttentionKernel : public Kernel {
 public:
  explicit AttentionKernel(const Target& target)
      : target_(target),
        attention_(*target.node.as<Attention>()),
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
            .has_as_many_keys = reduced_[0] == kept_[1],
            .half_operands = attention_.half_operands};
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
    dispatch.scratch_bytes = dispatch.groups * block.part_bytes();
    dispatch.counters = tiles;
    return dispatch;
  }

  // What differs between the kinds of block.
  struct Skeleton {
    std::string text;
    struct {
      int threads, queries, depth;
    } query_fetch;               // What is fetched together, and by whom.
    int scores = kAttentionRun;  // That a thread takes at a time.
    int outputs = 4;             // Likewise.
  };

  Skeleton prepare(ShaderWriter& shader, const Block& block) const {
    const auto file = [](const char* name) { return std::string(embedded_glsl(name)); };
    switch (block.kind) {
      case Block::Kind::kSingle:
        shader.use_subgroups();
        shader.use_scratch();
        shader.define_size("SPLITS", splits(block));
        return {.text = file("attention_single.glsl"),
                .query_fetch = {block.depth / block.chunk, 1, block.depth},
                .scores = 1,
                .outputs = block.chunk};
      case Block::Kind::kPlain:
        shader.use_subgroups();
        shader.define({{"KEY_WORKERS", block.key_workers}, {"TEAM", block.team}});
        shader.define_size("QUERY_COUNT", kept_[1]);
        return {.text = file("attention_plain.glsl"), .query_fetch = {block.team, 1, block.depth}};
      case Block::Kind::kRegisters:
        shader.use_quads();
        shader.define({{"KEY_WORKERS", block.key_workers}});
        shader.define_size("KEY_COUNT", reduced_[0]);
        shader.define_size("QUERY_FRAGMENTS", ceil_div(kept_[1], 16));
        return {.text = file("quads.glsl") + "\n" + file("attention_registers.glsl"), .query_fetch = {32, 16, 32}};
      default: {
        const MatrixShape fragment = attention_fragment(target_.profile);
        shader.use_matrices();
        shader.define({{"FRAGMENT_ROWS", fragment.rows},
                       {"FRAGMENT_COLUMNS", fragment.columns},
                       {"FRAGMENT_DEPTH", fragment.depth}});
        return {.text = file("attention_staged.glsl"),
                .query_fetch = {block.threads, block.queries, block.depth},
                .outputs = 8};
      }
    }
  }

  Shader write(const Block& block, IndexWidth width) const {
    ShaderWriter shader(target_, width);
    if (attention_.half_operands) shader.use(DataType::kFloat16);
    const Skeleton skeleton = prepare(shader, block);

    const Node& node = target_.node;
    const Axis batch{"batch", node.kept[0]};
    const Axis query{"query", node.kept[1], block.queries};
    const Axis column{"column", node.kept[2], block.width};
    const Axis key{"key", node.reduced[0], block.keys};
    const Axis summed_key{.name = "key", .variable = key.variable, .block = key.block, .is_summed = true};
    const Axis depth{.name = "depth", .variable = node.reduced[1], .block = block.depth, .is_summed = true};
    const Axis fetched_query{"query", query.variable, skeleton.query_fetch.queries};
    Axis fetched_depth = depth;
    fetched_depth.block = skeleton.query_fetch.depth;
    const int query_fetchers = skeleton.query_fetch.threads;

    const int query_chunks = fetched_query.block * fetched_depth.block / block.chunk;
    shader.define({{"THREADS", block.threads},
                   {"CHUNK", block.chunk},
                   {"QUERIES", block.queries},
                   {"KEYS", block.keys},
                   {"DEPTH", block.depth},
                   {"WIDTH", block.width},
                   {"OWN_QUERY_CHUNKS", pumice::ceil_div(query_chunks, query_fetchers)},
                   {"SCORES", skeleton.scores},
                   {"OUTPUTS", skeleton.outputs},
                   {"NAN_ROWS_ARE_ZERO", attention_.nan_rows_are_zero}});
    shader.define_size("BATCH", kept_[0]);
    shader.define_size("QUERY_BLOCKS", query.blocks());
    shader.define_size("KEY_BLOCKS", key.blocks());

    CodeWriter score(shader, skeleton.scores);
    const std::array score_axes{batch, query, key};
    const Index at = element_arguments(score, score_axes);
    score.assume(Expr::result(0, DataType::kFloat32), "product", skeleton.scores);
    const Expr inside = Point(score, score_axes, at)(attention_.score);
    const bool hides_keys_itself = block.kind == Block::Kind::kRegisters;
    score.assign("score",
                 hides_keys_itself ? inside : where(below(at[2], reduced_[0]), inside, lowest(DataType::kFloat32)));

    const auto fetch = [&](const Expr& operand, int threads, const Axis& lines, const Axis& along) {
      return write_fetch(shader, operand, block.chunk, threads, batch, lines, along);
    };
    const Holes holes{{"score", score.finish()},
                      {"fetch_queries", fetch(attention_.query, query_fetchers, fetched_query, fetched_depth)},
                      {"fetch_keys", fetch(attention_.key, block.threads, key, depth)},
                      {"fetch_values", fetch(attention_.values, block.threads, summed_key, column)},
                      {"finish", write_finish(shader, node, 1, skeleton.outputs, std::array{batch, query, column})}};
    return shader.finish(fmt::format("{}\n{}", fill("attention_operands.glsl", holes), skeleton.text));
  }

  Target target_;
  const Attention& attention_;
  Shape kept_;     // Batch, queries, columns.
  Shape reduced_;  // Keys, depth.
};

}  // namespace

std::unique_ptr<Kernel> make_attention_kernel(const Target& target) {
  return std::make_unique<AttentionKernel>(target);
}

}  // namespace pumice::kernels
