// A view that other operators are built on.
#pragma once

#include "ops/call.h"

namespace pumice::ops {

// `count` places of an axis, from `first`.
Value part_of(Call& op, const Value& x, int axis, const Dim& first, const Dim& count);

}  // namespace pumice::ops
