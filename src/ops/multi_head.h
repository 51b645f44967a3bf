// What com.microsoft's Attention does once its input is projected, for its quantised form to share.
#pragma once

#include <optional>
#include <vector>

#include "ops/call.h"

namespace pumice::ops {

// The operator's optional inputs, by their names in its schema.
struct SelfAttentionInputs {
  std::optional<Value> mask_index;
  std::optional<Value> past;
  std::optional<Value> attention_bias;
  std::optional<Dim> past_sequence_length;
};

// `projected` is [batch, position, queries, keys and values side by side]. The attributes are those of `op`. Gives the
// outputs `output` and `present`.
std::vector<Value> self_attention(Call& op, const Value& projected, const SelfAttentionInputs& inputs);

}  // namespace pumice::ops
