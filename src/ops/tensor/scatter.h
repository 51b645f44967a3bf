// Scatter: writing at positions that come from data. Several updates may go to one position, and the result is always
// that of applying them in order.
#pragma once

#include <functional>
#include <optional>

#include "ops/lowering/call.h"

namespace pumice::ops {

// A slot is the part of the data that one update replaces: all elements that share their first `slot_axes` coordinates.
struct Updates {
  Dim count;
  int slot_axes = 0;
  std::function<Dim(const Dim& n)> slot;  // The row-major number of update n's slot. It must be in range.
  std::function<Expr(const Dim& n, const Index& in_slot)> value;
  std::optional<Op> combine;  // kAdd, kMul, kMin or kMax. Without it, the last update of a slot wins.
};

Value scattered(Call& op, const Value& data, const Updates& updates);

}  // namespace pumice::ops
