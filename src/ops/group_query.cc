// com.microsoft's GroupQueryAttention. Each entry of the batch has its own length, which only shaders read.
#include <array>

#include "ops/attend.h"
#include "ops/checks.h"
#include "ops/node_builder.h"
#include "ops/normalization.h"
#include "ops/registry.h"
#include "ops/rotary.h"
#include "ops/slicing.h"

namespace pumice::ops {
namespace {

enum Input : uint8_t {
  kQuery,
  kKey,
  kValue,
  kPastKey,
  kPastValue,
  kLastPositions,
  kTotalLength,
  kCosines,
  kSines,
  kPositionIds,
  kBias,
  kHeadSink,
  kKeyScale,
  kValueScale,
  kQueryNorm,
  kKeyNorm,
  kQueryLengths,
};

std::array<Value, 3> heads_of(Call& op) {
  const int64_t queries = count_attribute(op, "num_heads");
  const int64_t keys = count_attribute(op, "kv_num_heads");
  op.require(op.has_input(kKey) == op.has_input(kValue), "key and value must come together");
  if (op.has_input(kKey)) {
    return {split_heads(op, op.input(kQuery), queries), split_heads(op, op.input(kKey), keys),
            split_heads(op, op.input(kValue), keys)};
  }
  const Value packed = split_heads(op, op.input(kQuery), queries + 2 * keys);
  return {part_of(op, packed, 1, 0, queries), part_of(op, packed, 1, queries, keys),
          part_of(op, packed, 1, queries + keys, keys)};
}

// Where this step's tokens stand in their sequences.
class Step {
 public:
  Step(Call& op, const Shape& queries) : op_(op), batch_(queries[0]), tokens_(queries[2]) {
    // It decides the size of the cache, so the host reads it.
    const Dim longest = op.host_size(kTotalLength);
    op.require(op.at_most(max(tokens_, 1), longest), "total_sequence_length is {}, for {} new tokens",
               op.value_of(longest), op.value_of(tokens_));
    longest_ = max(longest, 1);
    op.unify(element_count(op.input(kLastPositions).shape), batch_, "the size of seqlens_k and the batch size");
    if (op.has_input(kQueryLengths)) require_shape(op, op.input(kQueryLengths), {batch_}, "query_seqlens");
  }

  const Dim& longest() const { return longest_; }
  // After this step.
  Dim length(const Dim& entry) const {
    const Value& last = op_.input(kLastPositions);
    return checked_position(op_, last(unflatten(entry, last.shape)), longest_, "seqlens_k") + 1;
  }
  // How many of `given` new tokens may be other than padding.
  Dim unpadded(const Dim& entry, const Dim& given) const {
    if (!op_.has_input(kQueryLengths)) return given;
    return checked_position(op_, op_.input(kQueryLengths)({entry}), given + 1, "query_seqlens");
  }
  // A prompt that is shorter than the batch's longest is padded on the right.
  Dim first_position(const Dim& entry, const Dim& given) const {
    return max(length(entry) - unpadded(entry, given), 0);
  }
  // Padding takes the place of the last token, so that it has a key to see.
  Dim position(const Dim& entry, const Dim& token) const {
    return min(first_position(entry, tokens_) + token, length(entry) - 1);
  }

  // The present cache: a grown copy of the past one, or as large as that if it has room. In a copy, the rest is zeros.
  Value write_cache(Input past_input, const Value& fresh) const {
    const std::optional<Value> past = optional_input(op_, past_input);
    op_.unify(fresh.shape[0], batch_, "the batch sizes");
    if (past) require_like_heads(op_, *past, fresh);
    const Dim held = past ? past->shape[2] : 0;
    const Shape shape{batch_, fresh.shape[1], max(held, longest_), fresh.shape[3]};
    const auto first = [&](const Dim& entry) {
      return checked_index(Expr::size(first_position(entry, fresh.shape[2])), held + 1,
                           op_.site() + ", in the past length that seqlens_k implies");
    };
    const Value cache =
        past ? op_.continued(*past, shape,
                             [&](const Index& i) { return branch(below(i[2], first(i[0])), (*past)(i), 0); })
             : op_.state(fresh.type, shape, [](const Index&) { return Expr(0); });
    NodeBuilder node(op_);
    const Index i = node.keep(fresh.shape);
    const Dim position = first(i[0]) + i[2];
    node.only_if(below(i[2], unpadded(i[0], fresh.shape[2])) & below(position, shape[2]));
    return node.update(cache, {i[0], i[1], position, i[3]}, fresh(i));
  }

  Rotation rotation() const {
    Formula row = [this](const Index& i) { return Expr::size(position(i[0], i[1])); };
    if (op_.has_input(kPositionIds)) {
      const Value& ids = op_.input(kPositionIds);
      op_.require(ids.rank() == 2 && op_.equals(ids.shape[0], batch_) && op_.at_most(tokens_, ids.shape[1]),
                  "position_ids must have an entry for each token");
      // A first prompt counts on from the first entry.
      const Expr is_prompt = op_.has_input(kQueryLengths) ? ir::truth(false) : below(longest_, tokens_ + 1);
      row = [=](const Index& i) { return where(is_prompt, ids({0, 0}) + Expr::size(i[1]), ids(i)); };
    }
    require_rank(op_.input(kCosines), 2, "cos_cache");
    return table_rotation(op_, op_.input(kCosines), op_.input(kSines), 2 * op_.input(kCosines).shape[1],
                          op_.flag("rotary_interleaved"), row);
  }

 private:
  Call& op_;
  Dim batch_;
  Dim tokens_;
  Dim longest_;
};

Value normalized(Call& op, const Value& heads, Input weight, const char* epsilon) {
  if (!op.has_input(weight)) return heads;
  require_shape(op, op.input(weight), {heads.shape[3]}, "the weight of a norm");
  const LayerNorm norm{.axis = 3,
                       .centres = false,
                       .epsilon = op.real(epsilon, op.real("qk_norm_epsilon", 1e-6F)),
                       .scale = op.input(weight)};
  return normalize_rows(op, heads, norm).y;
}

Formula sink_of(Call& op) {
  if (op.has_input(kHeadSink)) {
    require_shape(op, op.input(kHeadSink), {count_attribute(op, "num_heads")}, "head_sink");
    return op.input(kHeadSink);
  }
  if (op.integer("smooth_softmax", 0) == 1) return [](const Index&) { return Expr(0); };
  return nullptr;
}

Formula bias_of(Call& op, const Shape& queries, const Dim& keys) {
  if (!op.has_input(kBias)) return nullptr;
  const Value& bias = op.input(kBias);
  require_rank(bias, 4, "attention_bias");
  op.require(op.at_most(keys, bias.shape[3]), "attention_bias is shorter than total_sequence_length");
  return op.broadcast_to(bias, join(slice(queries, 0, 3), {bias.shape[3]}));
}

Formula visibility(const Call& op, const Step& step) {
  const int64_t window = op.integer("local_window_size", -1);
  const bool is_causal = op.flag("causal", true);
  op.require(window == -1 || (window > 0 && is_causal), "local_window_size must be -1, or above 0 and causal");
  return [=, &step](const Index& i) {
    if (!is_causal) return below(i[3], step.length(i[0]));
    const Dim behind = step.position(i[0], i[2]) - i[3];
    return window == -1 || window >= INT32_MAX ? !below(behind, 0) : within(behind, window);
  };
}

Outputs lower_group_query_attention(Call& op) {
  auto [query, key, value] = heads_of(op);
  op.require(op.has_input(kPastKey) == op.has_input(kPastValue), "past_key and past_value must come together");
  op.unify(key.shape[2], value.shape[2], "the numbers of keys and of values");
  const Step step(op, query.shape);
  query = normalized(op, query, kQueryNorm, "q_norm_epsilon");
  key = normalized(op, key, kKeyNorm, "k_norm_epsilon");
  if (op.flag("do_rotary")) {
    op.require(op.equals(key.shape[2], query.shape[2]) || op.equals(key.shape[2], 0),
               "do_rotary needs a key for each query");
    op.unify(key.shape[0], query.shape[0], "the batch sizes");
    query = rotate(op, query, step.rotation());
    key = rotate(op, key, step.rotation());
  }
  const Value present_key = step.write_cache(kPastKey, key);
  const Value present_value = step.write_cache(kPastValue, value);

  const Formula is_visible = visibility(op, step);
  const Attended result = attend(op, {.query = query,
                                      .key = part_of(op, present_key, 2, 0, step.longest()),
                                      .value = part_of(op, present_value, 2, 0, step.longest()),
                                      .scale = nonzero_scale(op),
                                      .softcap = op.real("softcap", 0),
                                      .bias = bias_of(op, query.shape, step.longest()),
                                      .is_visible = is_visible,
                                      .key_count = [&](const Dim& entry) { return step.length(entry); },
                                      .sink = sink_of(op)});
  const int64_t shown = op.integer("qk_output", 0);
  op.require(!op.wants_output(3) || shown == 1 || shown == 2, "output_qk needs a qk_output of 1 or 2");
  const Value& scores = shown == 1 ? result.masked : result.weights;
  return std::vector{
      merge_heads(op, result.output), present_key, present_value,
      op.map(scores.type, scores.shape, [&](const Index& i) { return where(is_visible(i), scores(i), 0); })};
}

std::optional<std::string> other_cache_format(const Node& node) {
  const auto has_input = [&](size_t i) { return i < node.inputs.size() && !node.inputs[i].empty(); };
  if (node.differs("k_quant_type", "NONE") || node.differs("v_quant_type", "NONE") ||
      node.differs("kv_cache_bit_width", int64_t{0}) || has_input(kKeyScale) || has_input(kValueScale)) {
    return "Pumice has no quantised cache";
  }
  if (node.differs("sliding_window_cache", int64_t{0})) return "Pumice has no sliding_window_cache";
  return std::nullopt;
}

}  // namespace

Operators group_query_operators() {
  return {{"GroupQueryAttention", 1, kFloats, lower_group_query_attention, other_cache_format, kMicrosoftDomain}};
}

}  // namespace pumice::ops
