// The matrix product, for the operators that are built on it.
#pragma once

#include "ops/lowering/call.h"

namespace pumice::ops {

// What MatMul computes, which is NumPy's matmul: the batch axes broadcast, and either operand may be a vector.
Value matmul(Call& op, const Value& a, const Value& b);

}  // namespace pumice::ops
