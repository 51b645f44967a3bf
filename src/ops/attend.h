// Scaled dot-product attention, which every attention operator lowers to, and the views and caches around it.
#pragma once

#include <functional>
#include <optional>

#include "ops/call.h"

namespace pumice::ops {

// "Heads" are tensors of shape [batch, head, position, depth].
Value split_heads(Call& op, const Value& x, const Dim& heads);  // From [batch, position, head * depth].
Value merge_heads(Call& op, const Value& heads);

// A number for each entry of the batch. It may come from data.
using PerEntry = std::function<Dim(const Dim& entry)>;

// Caches of heads: `past` followed by `fresh`, or `past` with `fresh` in place of its positions from `first` on.
Value grow_cache(Call& op, const Value& past, const Value& fresh);
Value overwrite_cache(Call& op, const Value& past, const Value& fresh, const Dim& first);
void require_like_heads(Call& op, const Value& past, const Value& fresh);

struct Attention {
  // Heads. Several consecutive query heads may share one of keys and values.
  Value query;
  Value key;
  Value value;
  std::optional<float> scale;  // By default 1 / sqrt(depth).
  float softcap = 0;

  // Optional, and over [batch, query head, query, key].
  Formula bias;
  Formula is_visible;
  // Optional. Later keys are hidden, and their values may be anything, even NaN.
  PerEntry key_count;
  // Optional, over [query head]: the score of one more key, whose value is 0.
  Formula sink;
  // Whether a query that sees no key gives zeros rather than NaN. It costs a pass over the masks.
  bool zeroes_blind_queries = false;
};

// Only what is read is computed, and only if that is just `output` can it be one kernel.
struct Attended {
  Value output;  // Heads.
  // The scores at each step, as [batch, query head, query, key].
  Value scaled;
  Value capped;
  Value masked;
  Value weights;
};

Attended attend(Call& op, const Attention& attention);

// For com.microsoft, where a scale of 0 means the default.
std::optional<float> nonzero_scale(const Call& op);

}  // namespace pumice::ops
