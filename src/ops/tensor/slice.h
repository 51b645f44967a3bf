// A slice along one axis, for the operators that take their inputs apart.
#pragma once

#include "ops/lowering/call.h"

namespace pumice::ops {

// The `count` elements of `x` along `axis` that start at `first`.
Value part_of(Call& op, const Value& x, int axis, const Dim& first, const Dim& count);

}  // namespace pumice::ops
