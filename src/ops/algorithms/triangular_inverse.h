// Inverts small triangular matrices in a logarithmic number of steps.
#pragma once

#include "ops/lowering/call.h"

namespace pumice::ops {

// The inverses of the matrices that have ones on the diagonal, the elements of `x` below it, and zeros above it. They
// are on the last two axes, whose size must be a constant power of two.
Value unit_lower_inverse(Call& op, const Value& x);

}  // namespace pumice::ops
