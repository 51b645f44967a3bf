// Elementwise arithmetic, comparisons and logic.
#include "ops/elementwise.h"
#include "ops/functions.h"

namespace pumice::ops {
namespace {

Expr power(const Expr& base, const Expr& exponent) {
  Expr in_base_type = ir::apply(Op::kPow, {base, cast(exponent, base.type())});
  if (is_float(base.type()) == is_float(exponent.type())) return in_base_type;
  if (is_float(base.type())) {
    // A large odd exponent is even as a float.
    const Expr is_negative = less(base, 0) & !equal(exponent / 2 * 2, exponent);
    return where(is_negative, -magnitude(in_base_type), in_base_type);
  }
  // An integer may have more digits than a float, and a whole power of it more than a double.
  const Expr root = ir::apply(Op::kPow, {cast(base, DataType::kFloat64), cast(exponent, DataType::kFloat64)});
  return where(equal(exponent, ir::apply(Op::kFloor, {exponent})), in_base_type, cast(root, base.type()));
}

Outputs lower_where(Call& op) {
  return elementwise(op, op.inputs(), op.input(1).type, [](const auto& x) { return where(x[0], x[1], x[2]); });
}

Outputs lower_mean(Call& op) {
  const Value sum = binary(Op::kAdd)(op).values[0];
  return op.map(sum.type, sum.shape, [&](const Index& i) { return sum(i) / static_cast<double>(op.inputs().size()); });
}

Expr is_inf(Call& op, const Expr& x) {
  return (ir::truth(op.flag("detect_positive", true)) & equal(x, highest(x.type()))) |
         (ir::truth(op.flag("detect_negative", true)) & equal(x, lowest(x.type())));
}

// Zero and NaN are their own signs.
Expr sign(const Expr& x) { return where(less(0, x), 1, where(less(x, 0), -1, x)); }

// Without `fmod` the remainder takes the divisor's sign.
Outputs lower_mod(Call& op) {
  return binary([truncates = op.flag("fmod")](const Expr& a, const Expr& b) {
    const Expr rest = is_float(a.type()) ? ir::apply(Op::kRemainder, {a, b}) : a - a / b * b;
    const Expr keeps = ir::truth(truncates) | equal(rest, 0) | equal(less(rest, 0), less(b, 0));
    return where(keeps, rest, rest + b);
  })(op);
}

}  // namespace

Operators arithmetic_operators() {
  return {
      {"Abs", 6, kNumbers, unary(Op::kAbs)},
      {"Add", 7, kNumbers, binary(Op::kAdd)},
      {"And", 7, kBools, binary(Op::kAnd)},
      {"Ceil", 6, kFloats, unary(Op::kCeil)},
      {"Div", 7, kNumbers, binary(Op::kDiv)},
      {"Equal", 7, kAnyType, binary(Op::kEqual)},
      {"Erf", 9, kFloats, unary(Op::kErf)},
      {"Exp", 6, kFloats, unary(Op::kExp)},
      {"Floor", 6, kFloats, unary(Op::kFloor)},
      {"Greater", 7, kNumbers, binary([](const Expr& a, const Expr& b) { return less(b, a); })},
      {"GreaterOrEqual", 12, kNumbers, binary([](const Expr& a, const Expr& b) { return less_equal(b, a); })},
      {"IsInf", 10, kFloats | kCodes, unary(is_inf)},
      {"IsNaN", 9, kFloats | kCodes, unary(Op::kIsNan)},
      {"Less", 7, kNumbers, binary(Op::kLess)},
      {"LessOrEqual", 12, kNumbers, binary(Op::kLessEqual)},
      {"Log", 6, kFloats, unary(Op::kLog)},
      {"Max", 6, kNumbers, binary(Op::kMax)},
      {"Mean", 6, kFloats, lower_mean},
      {"Min", 6, kNumbers, binary(Op::kMin)},
      {"Mod", 10, kNumbers, lower_mod},
      {"Mul", 7, kNumbers, binary(Op::kMul)},
      {"Neg", 6, kNumbers, unary(Op::kNeg)},
      {"Not", 1, kBools, unary(Op::kNot)},
      {"Or", 7, kBools, binary(Op::kOr)},
      {"Pow", 7, kNumbers, binary(power)},
      {"Reciprocal", 6, kFloats, unary([](const Expr& x) { return 1 / x; })},
      {"Round", 11, kFloats, unary(Op::kRound)},
      {"Sign", 9, kNumbers, unary(sign)},
      {"Sqrt", 6, kFloats, unary(Op::kSqrt)},
      {"Sub", 7, kNumbers, binary(Op::kSub)},
      {"Sum", 6, kFloats, binary(Op::kAdd)},
      {"Where", 9, kBools, lower_where},
      {"Xor", 7, kBools, binary([](const Expr& a, const Expr& b) { return !equal(a, b); })},
  };
}

}  // namespace pumice::ops
