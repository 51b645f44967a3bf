// The kernel for Attention: FlashAttention with matrix units and without, and flash-decoding. online_softmax.glsl has
// the method.
#include <fmt/format.h>

#include <array>

#include "base/numbers.h"
#include "ir/loops.h"
#include "kernels/attention/tiling.h"
#include "kernels/codegen/operand.h"
#include "kernels/families.h"

namespace pumice::kernels {

using namespace ir;
using namespace attention;

namespace {

using Kind = AttentionVariant::Kind;

// What online_softmax.glsl needs to know of the skeleton that includes it.
struct Skeleton {
  std::string_view path;
  struct {
    int threads = 0, queries = 0, channels = 0;
    int run = 1;         // Of chunks, for each thread.
  } query_fetch;         // What is fetched together, and by how many threads.
  int scores = kKeyRun;  // That a thread computes at a time.
  int outputs = 4;       // That it stores at a time.
};

void define_blocks(ShaderWriter& shader, const Layout& layout) {
  shader.define({{"KEY_PITCH", layout.key_pitch},
                 {"VALUE_PITCH", layout.value_pitch},
                 {"VALUE_START", layout.value_start},
                 {"SHARED_CHUNKS", layout.chunks}});
}

class AttentionKernel : public Kernel {
 public:
  explicit AttentionKernel(const Target& target)
      : target_(target),
        attention_(*target.node.as<Attention>()),
        fragment_(target.profile),
        loops_(AttentionLoops::of(target.node)),
        extents_(loops_.extents()),
        heads_{.key_size = extents_.key_channel.offset(),
               .value_size = extents_.value_channel.offset(),
               .is_fixed = is_static({extents_.batch, extents_.query, extents_.key}),
               .is_self_attention = extents_.key == extents_.query,
               .half_operands = attention_.half_operands} {}

  Variant choose(Evaluator& sizes) const override { return tiling_for(sizes).best(); }

  std::vector<Variant> neighbours(Evaluator& sizes) const override {
    std::vector<Variant> all;
    for (const ScaledSizes& scaled : nearby(sizes)) all.emplace_back(tiling_for(scaled).best());
    return all;
  }

  std::vector<Variant> variants(Evaluator& sizes) const override {
    const std::vector<AttentionVariant> all = tiling_for(sizes).candidates();
    return {all.begin(), all.end()};
  }

  std::optional<Variant> smaller(const Variant& variant, Evaluator& sizes) const override {
    return tiling_for(sizes).smaller(std::get<AttentionVariant>(variant));
  }

  Dispatch dispatch(const Variant& variant, Evaluator& sizes) const override {
    const auto& own = std::get<AttentionVariant>(variant);
    const Tiling tiling = tiling_for(sizes);
    const int64_t blocks = tiling.query_blocks(own);
    if (own.kind != Kind::kDecoding) return {.variant = variant, .groups = blocks};
    const int64_t groups = blocks * sizes(key_splits(own));
    return {variant, groups, groups * tiling.layout(own).part_bytes, blocks};
  }

  std::string label(const Variant& variant) const override {
    constexpr std::array kKinds{"mma", "simt", "decoding"};
    const auto& [kind, threads, queries, keys, key_slices, head_slices, query_lanes, lane_queries, split_blocks,
                 subgroup_size] = std::get<AttentionVariant>(variant);
    const bool is_opaque = kind == Kind::kMma && fragment_.order.value().mma().is_opaque;
    std::string text = fmt::format("attention {}{} queries={} keys={} threads={}", kKinds.at(static_cast<size_t>(kind)),
                                   is_opaque ? "_opaque" : "", queries, keys, threads);
    if (key_slices > 1) text += fmt::format(" key_slices={}", key_slices);
    if (head_slices > 1) text += fmt::format(" head_slices={}", head_slices);
    if (kind == Kind::kSimt) text += fmt::format(" query_lanes={} lane_queries={}", query_lanes, lane_queries);
    if (kind == Kind::kDecoding) text += fmt::format(" split_blocks={}", split_blocks);
    return text + subgroup_label(target_.profile, subgroup_size);
  }

  Shader write(const Variant& variant, IndexWidth width) const override {
    const auto& own = std::get<AttentionVariant>(variant);
    const Layout layout(target_.profile, fragment_, heads_, own);
    ShaderWriter shader(target_, width);
    if (attention_.half_operands) shader.use(DataType::kFloat16);
    const Skeleton skeleton = prepare(shader, own, layout);

    const Axis batch{"batch", loops_.batch};
    const Axis query{"query", loops_.query, own.queries};
    const Axis key{"key", loops_.key, own.keys};
    const Axis summed_key{.name = "key", .variable = key.variable, .block = key.block, .is_summed = true};
    const Axis value_channel{"value_channel", loops_.value_channel, layout.value_size};
    const Axis key_channel{
        .name = "key_channel", .variable = loops_.key_channel, .block = layout.key_size, .is_summed = true};
    const Axis fetched_query{"query", query.variable, skeleton.query_fetch.queries};
    Axis fetched_channel = key_channel;
    fetched_channel.block = skeleton.query_fetch.channels;
    const int query_fetchers = skeleton.query_fetch.threads;
    const int query_chunks = fetched_query.block * fetched_channel.block / layout.chunk;

    shader.define({{"THREADS", own.threads},
                   {"CHUNK", layout.chunk},
                   {"QUERIES", own.queries},
                   {"KEYS", own.keys},
                   {"KEY_SIZE", layout.key_size},
                   {"VALUE_SIZE", layout.value_size},
                   {"HEAD_SLICES", own.head_slices},
                   {"QUERY_STEPS", pumice::ceil_div(heads_.key_size, fetched_channel.block)},
                   {"OWN_QUERY_CHUNKS", pumice::ceil_div(query_chunks, query_fetchers)},
                   {"SCORES", skeleton.scores},
                   {"OUTPUTS", skeleton.outputs},
                   {"NAN_ROWS_ARE_ZERO", attention_.nan_rows_are_zero},
                   {"SKIPS_KEYS", attention_.visible_keys.has_value()},
                   {"BATCH", extents_.batch},
                   {"QUERY_BLOCKS", query.blocks()},
                   {"KEY_BLOCKS", key.blocks()}});

    const Invariants invariants(attention_.score, batch);
    CodeWriter score(shader, skeleton.scores);
    const std::array score_axes{batch, query, key};
    const Index at = element_arguments(score, score_axes);
    invariants.assume(score, at[0]);
    score.assume(Attention::result(Attention::kProduct), "product", skeleton.scores);
    const Expr inside = Point(score, score_axes, at)(attention_.score);
    const bool hides_keys_itself = own.kind == Kind::kMma;
    score.assign("score", hides_keys_itself
                              ? inside
                              : where(below(at.back(), extents_.key), inside, lowest(DataType::kFloat32)));

    const auto fetch = [&](const Expr& operand, int threads, const Axis& lines, const Axis& along, int run = 1) {
      return write_fetch(shader, operand, layout.chunk, threads, batch, lines, along, run, invariants);
    };
    Holes holes{{"score", score.finish()},
                {"visible_keys", write_visible_keys(shader, std::array{batch, query})},
                {"fetch_queries",
                 fetch(attention_.query, query_fetchers, fetched_query, fetched_channel, skeleton.query_fetch.run)},
                {"fetch_keys", fetch(attention_.key, own.threads, key, key_channel)},
                {"fetch_values", fetch(attention_.values, own.threads, summed_key, value_channel)},
                {"finish", write_epilogue(shader, Attention::result(Attention::kOutput), skeleton.outputs,
                                          std::array{batch, query, value_channel})}};
    holes.merge(invariants.write(shader));
    return shader.finish(skeleton.path, holes);
  }

 private:
  Tiling tiling_for(auto& sizes) const {
    Problem problem = heads_;
    problem.batch = sizes(extents_.batch);
    problem.queries = sizes(extents_.query);
    problem.keys = sizes(extents_.key);
    return {target_.profile, fragment_, problem};
  }

  std::string write_visible_keys(ShaderWriter& shader, std::span<const Axis> axes) const {
    if (!attention_.visible_keys) return "";
    CodeWriter code(shader, 1);
    Point point(code, axes, element_arguments(code, axes));
    code.assign("begin", point(attention_.visible_keys->begin));
    code.assign("end", point(attention_.visible_keys->end));
    return code.finish();
  }

  // The workgroups that share a query's keys. It is no part of the variant, so that a growing KV cache keeps its
  // shader.
  Dim key_splits(const AttentionVariant& variant) const {
    const Architecture::Attention& table = target_.architecture().attention;
    const Dim query_blocks = max(extents_.batch * ceil_div(extents_.query, variant.queries), 1);
    // A second wave of workgroups would pay for starting and for joining all over again.
    const int registers = Layout(target_.profile, fragment_, heads_, variant).registers * variant.threads;
    const int resident =
        std::clamp(target_.architecture().unit.registers / registers, 1, table.max_resident_workgroups);
    const Dim with_room = floor_div(resident * target_.profile.compute_units, query_blocks);
    const Dim with_work = ceil_div(extents_.key, variant.split_blocks * variant.keys);
    return max(min(min(with_room, with_work), table.max_key_splits), 1);
  }

  // Sets up what only the variant's own skeleton needs.
  Skeleton prepare(ShaderWriter& shader, const AttentionVariant& variant, const Layout& layout) const {
    switch (variant.kind) {
      case Kind::kDecoding:
        shader.use_subgroups(variant.subgroup_size);
        shader.use_scratch();
        shader.define({{"KEY_SPLITS", key_splits(variant)}, {"QUERY_COUNT", extents_.query}});
        return {.path = "kernels/attention/decoding.glsl",
                .query_fetch = {layout.key_size / layout.chunk, 1, layout.key_size},
                .scores = 1,
                .outputs = layout.chunk};
      case Kind::kSimt:
        shader.use_subgroups(variant.subgroup_size);
        define_blocks(shader, layout);
        shader.define({{"KEY_SLICES", variant.key_slices},
                       {"QUERY_LANES", variant.query_lanes},
                       {"SLOTS", variant.lane_queries},
                       {"QUERY_COUNT", extents_.query}});
        return {.path = "kernels/attention/simt.glsl",
                .query_fetch = {variant.query_lanes, 1, layout.key_size / variant.head_slices}};
      case Kind::kMma: break;
    }
    const ScoreOrder& order = fragment_.order.value();
    order.define(shader);
    define_blocks(shader, layout);
    shader.define({{"KEY_SLICES", variant.key_slices},
                   {"KEY_COUNT", extents_.key},
                   {"QUERY_FRAGMENTS", ceil_div(extents_.query, fragment_.shape.m)}});
    return {.path = "kernels/attention/mma.glsl",
            .query_fetch = {order.query_lanes(), fragment_.shape.m, order.step(), order.lane_chunks()}};
  }

  Target target_;
  const Attention& attention_;
  Fragment fragment_;
  AttentionLoops loops_;
  AttentionLoops extents_;
  Problem heads_;  // All of the problem that no run changes.
};

}  // namespace

std::unique_ptr<Kernel> make_attention_kernel(const Target& target) {
  return std::make_unique<AttentionKernel>(target);
}

}  // namespace pumice::kernels
