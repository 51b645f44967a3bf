// Scaled dot-product attention (SDPA), softmax(Q K^T * scale + bias) V, which every attention operator lowers to.
//
// It is written as a GEMM, a softmax and another GEMM, in the form that the pass match_attention fuses into one
// FlashAttention kernel.
#pragma once

#include <functional>
#include <optional>

#include "ops/lowering/call.h"

namespace pumice::ops {

// A number for each sequence of the batch. It may come from data.
using PerSequence = std::function<Dim(const Dim& sequence)>;

struct SdpaInputs {
  // Heads, as heads.h defines them. In grouped-query attention (GQA), consecutive query heads share one KV head.
  Value query;
  Value key;
  Value value;
  std::optional<float> scale;  // By default 1 / sqrt(head size).
  float softcap = 0;           // If above 0, a score s becomes softcap * tanh(s / softcap).

  // The formulas below are optional. These two are over [batch, query head, query, key].
  Formula bias;
  Formula is_visible;
  // How many keys a sequence has. Later ones are masked, and may hold anything, even NaN.
  PerSequence key_count;
  // An attention sink, over [query head]: the score of one extra key, whose value is 0.
  Formula sink;
  // Whether a fully masked row, a query that sees no key, gives zeros rather than NaN. It costs a pass over the masks.
  bool zeroes_fully_masked_rows = false;
};

// Only the tensors that the model uses are computed. Using any but `output` prevents the fused kernel.
struct SdpaOutputs {
  Value output;  // Heads.
  // The scores as [batch, query head, query, key]: after the scale, the softcap, the bias and masks, and the softmax.
  Value scaled;
  Value capped;
  Value masked;
  Value weights;
};

SdpaOutputs scaled_dot_product_attention(Call& op, const SdpaInputs& attention);

// The attribute `scale` of com.microsoft's operators, where 0 means the default.
std::optional<float> nonzero_scale(const Call& op);

}  // namespace pumice::ops
