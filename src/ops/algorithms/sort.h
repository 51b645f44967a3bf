// Sorting rows of any length. The Sort primitive orders blocks that fit in shared memory, and longer rows take a merge
// sort or a top-k tournament over such blocks.
#pragma once

#include <cstdint>
#include <functional>

#include "ops/lowering/call.h"

namespace pumice::ops {

// Maps `x` to an unsigned integer with the same order. -0 and +0 get the same key, and NaN gets the largest.
Expr sort_key(const Expr& x);
inline Expr descending(const Expr& key) { return key ^ -1; }

using RowFormula = std::function<Expr(const Dim& row, const Dim& place)>;

// The indices of the `wanted` smallest keys of each row, in order, as int32 [rows, wanted]. The sort is stable.
Value argsort(Call& op, const Dim& rows, const Dim& length, const Dim& wanted, const RowFormula& key);

// These two are for loops whose stride grows by a constant factor in each iteration.
// The least n with base^n >= size, for a size up to 2^31.
Dim ceil_log(const Dim& size, int64_t base);
Dim power_of_two(const Dim& exponent);

}  // namespace pumice::ops
