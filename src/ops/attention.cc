// ONNX's Attention.
#include <array>

#include "ops/attend.h"
#include "ops/checks.h"
#include "ops/registry.h"

namespace pumice::ops {
namespace {

constexpr size_t kMask = 3;
constexpr size_t kPastKey = 4;
constexpr size_t kPastValue = 5;
constexpr size_t kKeyCounts = 6;

Value heads_of(Call& op, size_t input, const char* count) {
  const Value& x = op.input(input);
  op.require((x.rank() == 3 || x.rank() == 4) && x.rank() == op.input(0).rank(),
             "Q, K and V must all have rank 3 or 4");
  return x.rank() == 4 ? x : split_heads(op, x, count_attribute(op, count));
}

// A mask of either kind, as what it adds to a score.
Formula bias_of(Call& op, Shape scores) {
  const Value& mask = op.input(kMask);
  // From version 24 a short mask hides the keys past its end, even if it has size 1.
  if (op.version() >= 24 && mask.rank() > 0) {
    op.require(op.at_most(mask.shape.back(), scores[3]), "the mask is longer than the keys");
    scores[3] = mask.shape.back();
  }
  return [read = op.broadcast_to(mask, scores), length = scores[3],
          real = evaluated_as(op.input(0).type)](const Index& i) {
    const Expr hidden = lowest(real);
    const Expr entry = read(i);
    const Expr bias = entry.type() == DataType::kBool ? where(entry, 0, hidden) : cast(entry, real);
    return branch(below(i[3], length), bias, hidden);
  };
}

// How far a query sees to one side. Nothing if it sees all.
std::optional<int64_t> window_of(const Call& op, const char* attribute) {
  const int64_t size = op.integer(attribute, -1);
  op.require(size >= -1, "{} is {}", attribute, size);
  return size == -1 || size >= INT32_MAX / 2 ? std::nullopt : std::optional(size);
}

Outputs lower_attention(Call& op) {
  Attention attention{.query = heads_of(op, 0, "q_num_heads"),
                      .key = heads_of(op, 1, "kv_num_heads"),
                      .value = heads_of(op, 2, "kv_num_heads"),
                      .scale = op.find<float>("scale"),
                      .softcap = op.real("softcap", 0)};
  const Shape queries = attention.query.shape;
  PerEntry first_position = [](const Dim&) { return Dim(0); };
  op.require(op.has_input(kPastKey) == op.has_input(kPastValue), "past_key and past_value must come together");
  if (op.has_input(kPastKey)) {
    op.require(!op.has_input(kKeyCounts), "nonpad_kv_seqlen cannot go with past_key");
    attention.key = grow_cache(op, op.input(kPastKey), attention.key);
    attention.value = grow_cache(op, op.input(kPastValue), attention.value);
    first_position = [&](const Dim&) { return op.input(kPastKey).shape[2]; };
  }
  const Dim keys = attention.key.shape[2];
  if (op.has_input(kKeyCounts)) {
    require_shape(op, op.input(kKeyCounts), {queries[0]}, "nonpad_kv_seqlen");
    attention.key_count = [&](const Dim& entry) {
      return checked_position(op, op.input(kKeyCounts)({entry}), keys + 1, "nonpad_kv_seqlen");
    };
    first_position = [&](const Dim& entry) { return attention.key_count(entry) - queries[2]; };
  }
  if (op.has_input(kMask)) attention.bias = bias_of(op, join(slice(queries, 0, 3), {keys}));

  const auto left = window_of(op, "left_window_size");
  const auto right = op.flag("is_causal") ? 0 : window_of(op, "right_window_size");
  attention.is_visible = [&](const Index& i) {
    const Dim ahead = i[3] - i[2] - first_position(i[0]);
    return (left ? !below(ahead, -*left) : ir::truth(true)) & (right ? !below(*right, ahead) : ir::truth(true));
  };
  attention.zeroes_blind_queries = attention.bias || attention.key_count || left;

  const Attended result = attend(op, attention);
  const std::array steps{result.scaled, result.capped, result.masked, result.weights};
  const int64_t step = op.integer("qk_matmul_output_mode", 0);
  op.require(step >= 0 && step < std::ssize(steps), "qk_matmul_output_mode is {}", step);
  return std::vector{op.input(0).rank() == 4 ? result.output : merge_heads(op, result.output), attention.key,
                     attention.value, steps[step]};
}

}  // namespace

Operators attention_operators() { return {{"Attention", 23, kFloats, lower_attention}}; }

}  // namespace pumice::ops
