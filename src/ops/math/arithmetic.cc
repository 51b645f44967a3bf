// Elementwise arithmetic, roots, exponentials and rounding.
#include "ops/lowering/elementwise.h"
#include "ops/lowering/operator.h"
#include "ops/lowering/scalar_functions.h"

namespace pumice::ops {
namespace {

Expr power(const Expr& base, const Expr& exponent) {
  Expr in_base_type = ir::apply(Op::kPow, {base, cast(exponent, base.type())});
  if (is_float(base.type()) == is_float(exponent.type())) return in_base_type;
  if (is_float(base.type())) {
    // Converting a large odd integer to a float rounds it to an even one, so the sign is taken from the integer.
    const Expr is_negative = less(base, 0) & !equal(exponent / 2 * 2, exponent);
    return where(is_negative, -magnitude(in_base_type), in_base_type);
  }
  // The base is an integer and the exponent a float. A whole exponent gives an exact integer power, which may have more
  // digits than even a float64 holds. Any other is computed in float64, since fp32 would round a large base.
  const Expr root = ir::apply(Op::kPow, {cast(base, DataType::kFloat64), cast(exponent, DataType::kFloat64)});
  return where(equal(exponent, ir::apply(Op::kFloor, {exponent})), in_base_type, cast(root, base.type()));
}

// An integer to a fractional power is computed in float64, even though none of the node's own types is that.
std::optional<std::string> power_needs_float64(const Candidate& candidate) {
  const auto& [node, types, device] = candidate;
  if (types.size() < 2 || !is_integer(types[0]) || !is_float(types[1]) || device.float64) return std::nullopt;
  return fmt::format("{} lacks float64, which an integer's root needs", device.name);
}

Outputs lower_mean(Call& op) {
  const Value sum = binary(Op::kAdd)(op).values[0];
  return op.map(sum.type, sum.shape, [&](const Index& i) { return sum(i) / static_cast<double>(op.inputs().size()); });
}

// The sign of 0 is 0, and the sign of NaN is NaN.
Expr sign(const Expr& x) { return where(less(0, x), 1, where(less(x, 0), -1, x)); }

// With fmod=1 the remainder has the sign of the dividend, as in C. Otherwise it has that of the divisor, as in Python.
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
      {"Abs", 6, kNumbers, Signature(1, 1), unary(Op::kAbs)},
      {"Add", 7, kNumbers, Signature(2, 1), binary(Op::kAdd)},
      {"Ceil", 6, kFloats, Signature(1, 1), unary(Op::kCeil)},
      {"Div", 7, kNumbers, Signature(2, 1), binary(Op::kDiv)},
      {"Erf", 9, kFloats, Signature(1, 1), unary(Op::kErf)},
      {"Exp", 6, kFloats, Signature(1, 1), unary(Op::kExp)},
      {"Floor", 6, kFloats, Signature(1, 1), unary(Op::kFloor)},
      {"Log", 6, kFloats, Signature(1, 1), unary(Op::kLog)},
      {"Max", 6, kNumbers, Signature(kVariadic, 1), binary(Op::kMax)},
      {"Mean", 6, kFloats, Signature(kVariadic, 1), lower_mean},
      {"Min", 6, kNumbers, Signature(kVariadic, 1), binary(Op::kMin)},
      {"Mod", 10, kNumbers, Signature(2, 1, "fmod"), lower_mod},
      {"Mul", 7, kNumbers, Signature(2, 1), binary(Op::kMul)},
      {"Neg", 6, kNumbers, Signature(1, 1), unary(Op::kNeg)},
      {"Pow", 7, kNumbers, Signature(2, 1), binary(power), power_needs_float64},
      {"Reciprocal", 6, kFloats, Signature(1, 1), unary([](const Expr& x) { return 1 / x; })},
      {"Round", 11, kFloats, Signature(1, 1), unary(Op::kRound)},
      {"Sign", 9, kNumbers, Signature(1, 1), unary(sign)},
      {"Sqrt", 6, kFloats, Signature(1, 1), unary(Op::kSqrt)},
      {"Sub", 7, kNumbers, Signature(2, 1), binary(Op::kSub)},
      {"Sum", 6, kFloats, Signature(kVariadic, 1), binary(Op::kAdd)},
  };
}

}  // namespace pumice::ops
