// The standard ONNX operator Attention. The one of com.microsoft is in multi_head_attention.cc.
#include <array>

#include "ops/attention/heads.h"
#include "ops/attention/kv_cache.h"
#include "ops/attention/sdpa.h"
#include "ops/lowering/checks.h"
#include "ops/lowering/operator.h"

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

// Reads attn_mask, which may be boolean or a float, as a bias to add to the scores.
Formula bias_of(Call& op, Shape scores) {
  const Value& mask = op.input(kMask);
  // From version 24, a mask that is shorter than the keys masks those past its end. It does so even if its length is 1,
  // which before that broadcast.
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

// How many keys a query sees on one side of its own position, in sliding-window attention. Empty if there is no limit.
std::optional<int64_t> window_of(const Call& op, const char* attribute) {
  const int64_t size = op.integer(attribute, -1);
  op.require(size >= -1, "{} is {}", attribute, size);
  return size == -1 || size >= INT32_MAX / 2 ? std::nullopt : std::optional(size);
}

Outputs lower_attention(Call& op) {
  SdpaInputs attention{.query = heads_of(op, 0, "q_num_heads"),
                       .key = heads_of(op, 1, "kv_num_heads"),
                       .value = heads_of(op, 2, "kv_num_heads"),
                       .scale = op.find<float>("scale"),
                       .softcap = op.real("softcap", 0)};
  const Shape queries = attention.query.shape;
  PerSequence first_position = [](const Dim&) { return Dim(0); };
  op.require(op.has_input(kPastKey) == op.has_input(kPastValue), "past_key and past_value must come together");
  if (op.has_input(kPastKey)) {
    op.require(!op.has_input(kKeyCounts), "nonpad_kv_seqlen cannot go with past_key");
    attention.key = append_to_kv_cache(op, op.input(kPastKey), attention.key);
    attention.value = append_to_kv_cache(op, op.input(kPastValue), attention.value);
    first_position = [&](const Dim&) { return op.input(kPastKey).shape[2]; };
  }
  const Dim keys = attention.key.shape[2];
  if (op.has_input(kKeyCounts)) {
    require_shape(op, op.input(kKeyCounts), {queries[0]}, "nonpad_kv_seqlen");
    attention.key_count = [&](const Dim& sequence) {
      return checked_position(op, op.input(kKeyCounts)({sequence}), keys + 1, "nonpad_kv_seqlen");
    };
    first_position = [&](const Dim& sequence) { return attention.key_count(sequence) - queries[2]; };
  }
  if (op.has_input(kMask)) attention.bias = bias_of(op, join(slice(queries, 0, 3), {keys}));

  const auto left = window_of(op, "left_window_size");
  const auto right = op.flag("is_causal") ? 0 : window_of(op, "right_window_size");
  attention.is_visible = [&](const Index& i) {
    const Dim ahead = i[3] - i[2] - first_position(i[0]);
    return (left ? !below(ahead, -*left) : ir::truth(true)) & (right ? !below(*right, ahead) : ir::truth(true));
  };
  attention.zeroes_fully_masked_rows = attention.bias || attention.key_count || left;

  const SdpaOutputs result = scaled_dot_product_attention(op, attention);
  const std::array scores{result.scaled, result.capped, result.masked, result.weights};
  const int64_t mode = op.integer("qk_matmul_output_mode", 0);
  op.require(mode >= 0 && mode < std::ssize(scores), "qk_matmul_output_mode is {}", mode);
  return std::vector{op.input(0).rank() == 4 ? result.output : merge_heads(op, result.output), attention.key,
                     attention.value, scores[mode]};
}

}  // namespace

Operators attention_operators() {
  return {
      {"Attention", 23, kFloats,
       Signature(7, 4,
                 "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size scale "
                 "softcap softmax_precision"),
       lower_attention},
  };
}

}  // namespace pumice::ops
