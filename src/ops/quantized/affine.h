// Affine quantisation, real = (code - zero point) * scale, which all the quantised operators share.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/lowering/operator.h"

namespace pumice::ops {

constexpr TypeSet kBytes{DataType::kInt8, DataType::kUint8};

// code - zero point, and that times the scale. The first is an int32, unless the code is a float. The passes recognise
// quantised operands by exactly these forms.
Expr centered(const Expr& code, const Expr& zero_point);
Expr dequantized(const Expr& code, const Expr& zero_point, const Expr& scale);
// The code for a value that has already been divided by its scale. It saturates. For an integer type, ties round to
// even, and NaN becomes the lowest code.
Expr quantized(const Expr& scaled, const Expr& zero_point, DataType type);

// The code at `i`, of codes that are packed into `bytes` along the last axis. A byte's first is in its low bits.
Expr code_at(const Formula& bytes, Index i, int bits);

// Reads a scale or a zero point at an index into `shape`. A single element is per-tensor, whatever `axis` says. A
// vector is per-axis, along `axis`. A tensor of higher rank broadcasts.
Formula broadcast_parameter(Call& op, const Value& parameter, const Shape& shape, int64_t axis);
// The same for input number `input`, which reads as 0 if it is omitted.
Formula broadcast_parameter(Call& op, size_t input, const Shape& shape, int64_t axis);

// What DynamicQuantizeLinear computes: uint8 codes, with a scale and a zero point from the range of `x` in this run.
struct DynamicallyQuantized {
  Value codes;
  Value scale;
  Value zero_point;
};
DynamicallyQuantized quantize_dynamically(Call& op, const Value& x);

}  // namespace pumice::ops
