// Circular and hyperbolic functions, and their inverses. They do not use GLSL's own, for which Vulkan allows errors of
// thousands of units in the last place. Tanh is in nn/activations.cc.
#include <limits>
#include <numbers>

#include "ops/lowering/elementwise.h"
#include "ops/lowering/operator.h"
#include "ops/lowering/scalar_functions.h"

namespace pumice::ops {
namespace {

using std::numbers::ln2;
using std::numbers::pi;

// From here up, x^2 + 1 rounds to x^2 and x^2 might overflow, so asinh(x) and acosh(x) are computed as log(2x).
constexpr double kHuge = 1e9;

Expr with_sign_of(const Expr& x, const Expr& value) { return where(less(x, 0), -value, value); }

// Range reduction by atan(x) = pi/2 - atan(1/x) and atan(x) = pi/4 + atan((x - 1) / (x + 1)) brings the argument below
// tan(pi/8), where a short Taylor series is enough.
Expr arc_tangent(const Expr& x) {
  const Expr is_steep = less(1, magnitude(x));
  const Expr slope = where(is_steep, 1 / magnitude(x), magnitude(x));
  const Expr is_late = less(std::numbers::sqrt2 - 1, slope);
  const Expr u = where(is_late, (slope - 1) / (slope + 1), slope);
  const Expr small = u * series(u * u, 9, 21, [](int n) { return (n % 2 == 0 ? 1.0 : -1.0) / (2 * n + 1); });
  const Expr angle = where(is_late, small + pi / 4, small);
  return with_sign_of(x, where(is_steep, pi / 2 - angle, angle));
}

Expr arc_sine(const Expr& x) { return arc_tangent(x / sqrt((1 - x) * (1 + x))); }
Expr arc_cosine(const Expr& x) { return 2 * arc_tangent(sqrt((1 - x) / (1 + x))); }
Expr tangent(const Expr& x) { return ir::apply(Op::kSin, {x}) / ir::apply(Op::kCos, {x}); }

// exp(|x|) / 2, computed so that it does not overflow where only exp(|x|) would.
Expr half_exp(const Expr& x) { return exp(magnitude(x) - 1) * (std::numbers::e / 2); }

Expr hyperbolic_cosine(const Expr& x) { return half_exp(x) + 0.5 * exp(-magnitude(x)); }

Expr hyperbolic_sine(const Expr& x) {
  const Expr grown = exp_minus_one(magnitude(x));
  return with_sign_of(x, where(less(magnitude(x), 20), (grown + grown / (grown + 1)) / 2, half_exp(x)));
}

Expr inverse_hyperbolic_sine(const Expr& x) {
  const Expr a = magnitude(x);
  return with_sign_of(x, where(less(a, kHuge), log_one_plus(a + a * a / (1 + sqrt(1 + a * a))), log(a) + ln2));
}

Expr inverse_hyperbolic_cosine(const Expr& x) {
  const Expr value = where(less(x, kHuge), log_one_plus(x - 1 + sqrt((x - 1) * (x + 1))), log(x) + ln2);
  return where(less(x, 1), std::numeric_limits<double>::quiet_NaN(), value);
}

Expr inverse_hyperbolic_tangent(const Expr& x) {
  return with_sign_of(x, log_one_plus(2 * magnitude(x) / (1 - magnitude(x))) / 2);
}

}  // namespace

Operators trigonometry_operators() {
  return {
      {"Acos", 7, kFloats, Signature(1, 1), unary(arc_cosine)},
      {"Acosh", 9, kFloats, Signature(1, 1), unary(inverse_hyperbolic_cosine)},
      {"Asin", 7, kFloats, Signature(1, 1), unary(arc_sine)},
      {"Asinh", 9, kFloats, Signature(1, 1), unary(inverse_hyperbolic_sine)},
      {"Atan", 7, kFloats, Signature(1, 1), unary(arc_tangent)},
      {"Atanh", 9, kFloats, Signature(1, 1), unary(inverse_hyperbolic_tangent)},
      {"Cos", 7, kFloats, Signature(1, 1), unary(Op::kCos)},
      {"Cosh", 9, kFloats, Signature(1, 1), unary(hyperbolic_cosine)},
      {"Sin", 7, kFloats, Signature(1, 1), unary(Op::kSin)},
      {"Sinh", 9, kFloats, Signature(1, 1), unary(hyperbolic_sine)},
      {"Tan", 7, kFloats, Signature(1, 1), unary(tangent)},
  };
}

}  // namespace pumice::ops
