// The part of com.microsoft's Attention that follows the QKV projection, which QAttention shares.
#pragma once

#include <optional>
#include <vector>

#include "ops/lowering/call.h"

namespace pumice::ops {

// The operator's optional inputs, by their names in its schema.
struct SelfAttentionInputs {
  std::optional<Value> mask_index;
  std::optional<Value> past;
  std::optional<Value> attention_bias;
  std::optional<Dim> past_sequence_length;
};

// `projected` is [batch, position, hidden], with the queries, keys and values side by side along the last axis. The
// attributes are those of `op`. Returns the operator's outputs `output` and `present`.
std::vector<Value> self_attention(Call& op, const Value& projected, const SelfAttentionInputs& inputs);

}  // namespace pumice::ops
