// The KV cache: the keys or the values of earlier tokens (`past`), and how those of new tokens (`fresh`) are added.
// Both are heads, as heads.h defines them.
#pragma once

#include "ops/lowering/call.h"

namespace pumice::ops {

// A cache that grows: a new tensor with the positions of `past`, and then those of `fresh`.
Value append_to_kv_cache(Call& op, const Value& past, const Value& fresh);
// A cache of fixed size: `past`, with `fresh` written over its positions from `first` on. If the user binds one buffer
// as both the past and the present cache, only the new positions are written.
Value write_to_kv_cache(Call& op, const Value& past, const Value& fresh, const Dim& first);

// Rejects a `past` that differs from `fresh` in anything but its number of positions.
void require_matching_kv_cache(Call& op, const Value& past, const Value& fresh);

}  // namespace pumice::ops
