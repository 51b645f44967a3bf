#include "ops/lowering/scalar_functions.h"

#include <cmath>
#include <numbers>

#include "ir/codes.h"

namespace pumice::ops {

Expr series(const Expr& x, int float_terms, int double_terms, double (*coefficient)(int)) {
  const int terms = x.type() == DataType::kFloat64 ? double_terms : float_terms;
  Expr sum = coefficient(terms - 1);
  for (int n = terms - 2; n >= 0; --n) sum = coefficient(n) + x * sum;
  return sum;
}

Expr exp_minus_one(const Expr& x) {
  const Expr near_zero = x * series(x, 6, 12, [](int n) { return 1 / std::tgamma(n + 2); });
  return where(less(magnitude(x), 0.2), near_zero, exp(x) - 1);
}

// Near 0 this uses log(1 + x) = 2 atanh(s), with s = x / (2 + x), and the Taylor series of atanh.
Expr log_one_plus(const Expr& x) {
  const Expr s = x / (2 + x);
  return where(less(magnitude(x), 0.2), s * series(s * s, 4, 9, [](int n) { return 2.0 / (2 * n + 1); }), log(1 + x));
}

Expr gelu(const Expr& x) { return 0.5 * x * ir::apply(Op::kErfc, {x * (-1 / std::numbers::sqrt2)}); }

Expr gelu_by_tanh(const Expr& x) {
  // (1 + tanh(u)) / 2 is sigmoid(2u), which is cheaper and does not cancel.
  constexpr double kTwiceScale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x * sigmoid(x * (kTwiceScale + kTwiceScale * 0.044715 * x * x));
}

Expr softplus(const Expr& x) { return maximum(x, 0) + log_one_plus(exp(-magnitude(x))); }

Expr elu(const Expr& x, double alpha, double stretch) {
  return where(less(x, 0), alpha * exp_minus_one(x / stretch), x);
}

Expr saturating_cast(const Expr& x, DataType type) {
  const double largest = largest_finite(type);
  return cast(clamp(cast(x, DataType::kFloat32), -largest, largest), type);
}

Expr pick(std::span<const Dim> values, const Dim& position) {
  Expr value = Expr::size(values.empty() ? 0 : values.back());
  for (auto i = std::ssize(values) - 2; i >= 0; --i)
    value = where(below(position, i + 1), Expr::size(values[i]), value);
  return value;
}

}  // namespace pumice::ops
