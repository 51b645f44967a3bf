// The kernel for Attention.
#include <fmt/format.h>

#include "base/numbers.h"
#include "kernels/operand.h"

namespace pumice::kernels {

using namespace ir;

namespace {

constexpr int kChunk = 8;

struct Block {
  int subgroups = 0;      // Each takes one fragment of queries.
  int key_fragments = 0;  // In one step of the online softmax.
};

class AttentionKernel : public Kernel {
 public:
  explicit AttentionKernel(const Target& target)
      : target_(target),
        attention_(*target.node.as<Attention>()),
        fragment_(*target.profile.matrix),
        kept_(extents_of(target.node.kept)),
        keys_(extents_of(target.node.reduced)[0]),
        depth_(static_cast<int>(round_up(extents_of(target.node.reduced)[1].offset(), fragment_.depth))),
        width_(static_cast<int>(round_up(kept_[2].offset(), fragment_.columns))) {}

  Dispatch plan(Evaluator& sizes) const override {
    Block block{.subgroups = std::min(4, target_.profile.max_threads / target_.profile.subgroup_size),
                .key_fragments = 4};
    if (shared_bytes(block) > target_.profile.shared_bytes) block.key_fragments = 2;
    return dispatch(sizes, block);
  }

  std::vector<Dispatch> alternatives(Evaluator& sizes) const override {
    std::vector<Dispatch> all;
    for (const int subgroups : {1, 2, 4, 8}) {
      for (const int key_fragments : {2, 4, 8}) {
        const Block block{subgroups, key_fragments};
        if (shared_bytes(block) <= target_.profile.shared_bytes) all.push_back(dispatch(sizes, block));
      }
    }
    return all;
  }

 private:
  // As glsl/attention.glsl lays it out.
  int shared_bytes(const Block& block) const {
    const int keys = block.key_fragments * fragment_.columns;
    const int queries = block.subgroups * fragment_.rows;
    const int stream = keys * (depth_ / kChunk + 1 + width_ / kChunk + 1) + queries * (keys / 4 + 1);
    return 16 * std::max(stream, queries * (depth_ / kChunk + 1));
  }

  Dispatch dispatch(Evaluator& sizes, const Block& block) const {
    return {.variant = fmt::format("attention subgroups={} key_fragments={}", block.subgroups, block.key_fragments),
            .write_shader = [this, block](IndexWidth width) { return write(block, width); },
            .groups = sizes(kept_[0]) * pumice::ceil_div(sizes(kept_[1]), block.subgroups * fragment_.rows)};
  }

  Shader write(const Block& block, IndexWidth width) const {
    const Node& node = target_.node;
    const Axis batch{"batch", node.kept[0]};
    const Axis query{"query", node.kept[1], block.subgroups * fragment_.rows};
    const Axis column{"column", node.kept[2], width_};
    const Axis key{"key", node.reduced[0], block.key_fragments * fragment_.columns};
    const Axis depth{"depth", node.reduced[1], depth_};

    ShaderWriter shader(target_, width);
    shader.use_matrices();
    shader.define({{"FRAGMENT_ROWS", fragment_.rows},
                   {"FRAGMENT_COLUMNS", fragment_.columns},
                   {"FRAGMENT_DEPTH", fragment_.depth},
                   {"SUBGROUPS", block.subgroups},
                   {"KEYS", key.tile},
                   {"DEPTH", depth_},
                   {"WIDTH", width_},
                   {"NAN_ROWS_ARE_ZERO", attention_.nan_rows_are_zero}});
    shader.define_size("BATCH", kept_[0]);
    shader.define_size("QUERY_BLOCKS", ceil_div(kept_[1], query.tile));
    shader.define_size("KEY_BLOCKS", ceil_div(keys_, key.tile));

    CodeWriter score(shader, kChunk);
    TileLoops loops(score, kChunk, {batch, query, key}, 2);
    score.assume(Expr::result(0, DataType::kFloat32), "product", kChunk);
    score.assign("score", branch(loops.in_bounds, loops.bind(attention_.score), lowest(DataType::kFloat32)));

    return shader.finish(fill("attention.glsl",
                              {{"fetch_query", write_fetch(shader, attention_.query, kChunk, {batch, query, depth}, 2)},
                               {"fetch_key", write_fetch(shader, attention_.key, kChunk, {batch, key, depth}, 2)},
                               {"fetch_value", write_fetch(shader, attention_.values, kChunk, {batch, key, column}, 2)},
                               {"score", score.finish()},
                               {"finish", write_finish(shader, node, 1, kChunk, {batch, query, column})}}));
  }

  Target target_;
  const Attention& attention_;
  MatrixShape fragment_;
  Shape kept_;  // Batch, queries, columns.
  Dim keys_;
  int depth_;  // Of a query or key, and the width of a value, in whole fragments.
  int width_;
};

}  // namespace

std::unique_ptr<Kernel> make_attention_kernel(const Target& target) {
  return std::make_unique<AttentionKernel>(target);
}

}  // namespace pumice::kernels
