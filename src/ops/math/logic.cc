// Elementwise comparisons and logic, and Where.
#include "ops/lowering/elementwise.h"
#include "ops/lowering/operator.h"

namespace pumice::ops {
namespace {

Expr greater(const Expr& a, const Expr& b) { return less(b, a); }
Expr greater_equal(const Expr& a, const Expr& b) { return less_equal(b, a); }

Expr is_inf(Call& op, const Expr& x) {
  return (ir::truth(op.flag("detect_positive", true)) & equal(x, highest(x.type()))) |
         (ir::truth(op.flag("detect_negative", true)) & equal(x, lowest(x.type())));
}

Outputs lower_where(Call& op) {
  return elementwise(op, op.inputs(), op.input(1).type, [](const auto& x) { return where(x[0], x[1], x[2]); });
}

}  // namespace

Operators logic_operators() {
  return {
      {"And", 7, kBools, Signature(2, 1), binary(Op::kAnd)},
      {"Equal", 7, kAnyType, Signature(2, 1), binary(Op::kEqual)},
      {"Greater", 7, kNumbers, Signature(2, 1), binary(greater)},
      {"GreaterOrEqual", 12, kNumbers, Signature(2, 1), binary(greater_equal)},
      {"IsInf", 10, kFloats | kCodes, Signature(1, 1, "detect_negative detect_positive"), unary(is_inf)},
      {"IsNaN", 9, kFloats | kCodes, Signature(1, 1), unary(Op::kIsNan)},
      {"Less", 7, kNumbers, Signature(2, 1), binary(Op::kLess)},
      {"LessOrEqual", 12, kNumbers, Signature(2, 1), binary(Op::kLessEqual)},
      {"Not", 1, kBools, Signature(1, 1), unary(Op::kNot)},
      {"Or", 7, kBools, Signature(2, 1), binary(Op::kOr)},
      {"Where", 9, kBools, Signature(3, 1), lower_where},
      {"Xor", 7, kBools, Signature(2, 1), binary([](const Expr& a, const Expr& b) { return !equal(a, b); })},
  };
}

}  // namespace pumice::ops
