// Between values and the bits that stand for them in memory.
//
// Both ways are ordinary expressions. So one definition serves the host and the shaders, and no device needs to know
// bfloat16, the 8-bit floats or the types that share a byte.
#pragma once

#include "ir/expr.h"

namespace pumice::ir {

// `code` has the type unsigned_like(type), with any spare bits zero.
Expr decode(DataType type, const Expr& code);
// Integers wrap. Floats round to the nearest, and overflow to infinity or, if the type has none, to NaN.
Expr encode(DataType type, const Expr& value);

// The code of element `position`, given the byte that holds it.
Expr code_in_byte(int bits, const Expr& byte, const Dim& position);

// Of a float type narrower than fp32.
double largest_finite(DataType type);

}  // namespace pumice::ir
