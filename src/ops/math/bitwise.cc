// Elementwise operators on the bits of integers.
#include "ops/lowering/elementwise.h"
#include "ops/lowering/operator.h"

namespace pumice::ops {
namespace {

// In a shader, a shift by the type's width or more is undefined. In ONNX it shifts every bit out.
Outputs lower_bit_shift(Call& op) {
  const auto direction = op.get<std::string>("direction");
  op.require(direction == "LEFT" || direction == "RIGHT", "direction is '{}', not 'LEFT' or 'RIGHT'", direction);
  return binary([&](const Expr& x, const Expr& amount) {
    const int last = bit_size(x.type()) - 1;
    const Expr fits = less_equal(0, amount) & less_equal(amount, last);
    const Expr places = where(fits, amount, last);
    if (direction == "RIGHT" && !is_unsigned(x.type())) return x >> places;
    return where(fits, direction == "LEFT" ? x << places : x >> places, 0);
  })(op);
}

}  // namespace

Operators bitwise_operators() {
  return {
      {"BitShift", 11, kIntegers, Signature(2, 1, "direction"), lower_bit_shift},
      {"BitwiseAnd", 18, kIntegers, Signature(2, 1), binary(Op::kBitAnd)},
      {"BitwiseNot", 18, kIntegers, Signature(1, 1), unary([](const Expr& x) { return x ^ -1; })},
      {"BitwiseOr", 18, kIntegers, Signature(2, 1), binary(Op::kBitOr)},
      {"BitwiseXor", 18, kIntegers, Signature(2, 1), binary(Op::kBitXor)},
  };
}

}  // namespace pumice::ops
