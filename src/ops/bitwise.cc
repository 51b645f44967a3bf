// Operators on the bits of integers.
#include "ops/elementwise.h"

namespace pumice::ops {
namespace {

// A shader's shift is undefined from the type's width up. In ONNX every bit has then left.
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
      {"BitShift", 11, kIntegers, lower_bit_shift},
      {"BitwiseAnd", 18, kIntegers, binary(Op::kBitAnd)},
      {"BitwiseNot", 18, kIntegers, unary([](const Expr& x) { return x ^ -1; })},
      {"BitwiseOr", 18, kIntegers, binary(Op::kBitOr)},
      {"BitwiseXor", 18, kIntegers, binary(Op::kBitXor)},
  };
}

}  // namespace pumice::ops
