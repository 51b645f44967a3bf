// Scalar functions that several operators share. Each is as precise as its argument's type, fp32 or float64.
#pragma once

#include <span>

#include "ops/call.h"

namespace pumice::ops {

inline Expr size_as(const Dim& size, DataType type) { return cast(Expr::size(size), type); }
inline Expr magnitude(const Expr& x) { return ir::apply(Op::kAbs, {x}); }
inline Expr clamp(const Expr& x, const Expr& low, const Expr& high) { return minimum(maximum(x, low), high); }

// The sum of coefficient(n) * x^n, over as many terms as x's type needs.
Expr series(const Expr& x, int float_terms, int double_terms, double (*coefficient)(int n));

// These do not cancel near 0.
Expr exp_minus_one(const Expr& x);
Expr log_one_plus(const Expr& x);

inline Expr sigmoid(const Expr& x) { return 1 / (1 + exp(-x)); }
inline Expr leaky(const Expr& x, const Expr& slope) { return where(less(x, 0), x * slope, x); }
inline Expr softsign(const Expr& x) { return x / (1 + magnitude(x)); }
Expr softplus(const Expr& x);
Expr elu(const Expr& x, double alpha, double stretch = 1);

// A cast in which a narrow float's largest value stands for all that are larger.
Expr saturating_cast(const Expr& x, DataType type);

// The element at `position` of a short list.
Expr pick(std::span<const Dim> values, const Dim& position);

}  // namespace pumice::ops
