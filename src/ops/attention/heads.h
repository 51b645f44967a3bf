// Views between a model's hidden states and attention's heads.
//
// In this folder, "heads" are a tensor of shape [batch, head, position, head size].
#pragma once

#include "ops/lowering/call.h"

namespace pumice::ops {

// From [batch, position, heads * head size], and back.
Value split_heads(Call& op, const Value& x, const Dim& heads);
Value merge_heads(Call& op, const Value& heads);

}  // namespace pumice::ops
