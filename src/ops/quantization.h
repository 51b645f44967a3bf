// The arithmetic of linear quantisation, and the ways that its scales and zero points spread over a tensor.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/registry.h"

namespace pumice::ops {

constexpr TypeSet kBytes{DataType::kInt8, DataType::kUint8};

// These two are in the form that passes/quantized.h recognises. The first is an int32, unless the code is a float.
Expr centered(const Expr& code, const Expr& zero_point);
Expr dequantized(const Expr& code, const Expr& zero_point, const Expr& scale);
// The code for a value that has been divided by its scale. It saturates, ties go to even, and NaN to the lowest.
Expr quantized(const Expr& scaled, const Expr& zero_point, DataType type);

// A scale or a zero point over `shape`. One element serves the whole tensor, whatever `axis` says. A vector runs along
// that axis, and anything else broadcasts.
Formula spread(Call& op, const Value& parameter, const Shape& shape, int64_t axis);
// The same for an input, which is 0 if it is omitted.
Formula spread(Call& op, size_t input, const Shape& shape, int64_t axis);

// To uint8, over the range that `x` has in this run.
struct DynamicallyQuantized {
  Value codes;
  Value scale;
  Value zero_point;
};
DynamicallyQuantized quantize_dynamically(Call& op, const Value& x);

}  // namespace pumice::ops
