// Scalar functions that several operators share. Each is as precise as its argument's type, fp32 or float64.
#pragma once

#include <span>

#include "ops/lowering/call.h"

namespace pumice::ops {

// A size or an index as a number of `type`.
inline Expr size_as(const Dim& size, DataType type) { return cast(Expr::size(size), type); }
inline Expr magnitude(const Expr& x) { return ir::apply(Op::kAbs, {x}); }
inline Expr clamp(const Expr& x, const Expr& low, const Expr& high) { return minimum(maximum(x, low), high); }

// The sum of coefficient(n) * x^n for n from 0, by Horner's rule. It has `double_terms` terms if x is a float64.
Expr series(const Expr& x, int float_terms, int double_terms, double (*coefficient)(int n));

// expm1 and log1p, which stay accurate near 0.
Expr exp_minus_one(const Expr& x);
Expr log_one_plus(const Expr& x);

inline Expr sigmoid(const Expr& x) { return 1 / (1 + exp(-x)); }
inline Expr silu(const Expr& x) { return x * sigmoid(x); }
// GELU, exactly and by its approximation with tanh.
Expr gelu(const Expr& x);
Expr gelu_by_tanh(const Expr& x);
inline Expr leaky(const Expr& x, const Expr& slope) { return where(less(x, 0), x * slope, x); }
inline Expr softsign(const Expr& x) { return x / (1 + magnitude(x)); }
Expr softplus(const Expr& x);
// alpha * (exp(x / stretch) - 1) for a negative x, and otherwise x.
Expr elu(const Expr& x, double alpha, double stretch = 1);

// A cast to a narrow float type that clamps to its largest finite value, where a plain cast would overflow.
Expr saturating_cast(const Expr& x, DataType type);

// values[position] for a short list of sizes, as a chain of selects.
Expr pick(std::span<const Dim> values, const Dim& position);

}  // namespace pumice::ops
