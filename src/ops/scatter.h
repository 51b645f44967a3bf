// Writing at places that come from data. Updates may collide, and the result is still that of making them in order.
#pragma once

#include <functional>
#include <optional>

#include "ops/call.h"

namespace pumice::ops {

struct Updates {
  Dim count;
  int slot_axes = 0;  // An update replaces all of the data that has these first coordinates, its slot.
  std::function<Dim(const Dim& n)> slot;  // In row-major order, and in range.
  std::function<Expr(const Dim& n, const Index& in_slot)> value;
  std::optional<Op> combine;  // As in a Reduce. Without it, the last update stays.
};

Value scattered(Call& op, const Value& data, const Updates& updates);

}  // namespace pumice::ops
