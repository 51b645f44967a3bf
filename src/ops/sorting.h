// Sorting rows of any length. The Sort primitive orders blocks, and what is longer is built from those.
#pragma once

#include <functional>
#include <optional>

#include "ops/call.h"

namespace pumice::ops {

// An unsigned integer that is ordered as `x` is. The zeros are equal, and NaN is the largest.
Expr sort_key(const Expr& x);
inline Expr descending(const Expr& key) { return key ^ -1; }

using RowFormula = std::function<Expr(const Dim& row, const Dim& place)>;

// int32 [rows, wanted]: the places of each row's smallest keys, in order. Equal keys keep their order.
Value sorted_order(Call& op, const Dim& rows, const Dim& length, const Dim& wanted, const RowFormula& key);

// The least n with factor^n >= size, for a size up to 2^31.
Dim rounds_to_cover(const Dim& size, int64_t factor);
// In a loop: 2^(step * bits).
Dim doubling(const Dim& step, int bits = 1);

}  // namespace pumice::ops
