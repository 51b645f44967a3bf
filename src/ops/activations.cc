// Activation functions.
#include <numbers>

#include "ops/elementwise.h"

namespace pumice::ops {
namespace {

Expr sigmoid(const Expr& x) { return 1 / (1 + exp(-x)); }
Expr leaky(const Expr& x, const Expr& slope) { return where(less(x, 0), x * slope, x); }
Expr unit_clamp(const Expr& x) { return minimum(maximum(x, 0), 1); }

Expr gelu(Call& op, const Expr& x) {
  const std::string approximate = op.text("approximate", "none");
  if (approximate == "none") return 0.5 * x * (1 + ir::apply(Op::kErf, {x * (1 / std::numbers::sqrt2)}));
  op.require(approximate == "tanh", "approximate is '{}', not 'none' or 'tanh'", approximate);
  // (1 + tanh(u)) / 2 is sigmoid(2u), which is cheaper and does not cancel.
  constexpr double kTwiceScale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x * sigmoid(x * (kTwiceScale + kTwiceScale * 0.044715 * x * x));
}

Expr hard_sigmoid(Call& op, const Expr& x) { return unit_clamp(x * op.real("alpha", 0.2F) + op.real("beta", 0.5F)); }

Expr clip(Call& op, const Expr& x) {
  const auto bounded = [&](const Expr& value, Op operation, const char* attribute, size_t input) {
    if (const auto bound = op.find<float>(attribute)) return ir::apply(operation, {value, *bound});
    if (!op.has_input(input)) return value;
    op.require(op.equals(element_count(op.input(input).shape), 1), "{} must have one element", attribute);
    return ir::apply(operation, {value, op.input(input)(Index(op.input(input).rank()))});
  };
  return bounded(bounded(x, Op::kMax, "min", 1), Op::kMin, "max", 2);
}

// exp(x) - 1 and log(1 + x), with series where those would cancel.
Expr exp_minus_one(const Expr& x) {
  const Expr series = x * (1 + x * (1.0 / 2 + x * (1.0 / 6 + x * (1.0 / 24 + x * (1.0 / 120)))));
  return where(less(ir::apply(Op::kAbs, {x}), 0.1), series, exp(x) - 1);
}
Expr log_one_plus(const Expr& x) {
  const Expr series = x * (1 - x * (1.0 / 2 - x * (1.0 / 3 - x * (1.0 / 4 - x * (1.0 / 5)))));
  return where(less(x, 0.05), series, log(1 + x));
}

Expr softplus(const Expr& x) { return maximum(x, 0) + log_one_plus(exp(-ir::apply(Op::kAbs, {x}))); }
Expr elu(const Expr& x, double alpha, double stretch = 1) {
  return where(less(x, 0), alpha * exp_minus_one(x / stretch), x);
}
Expr selu(Call& op, const Expr& x) { return op.real("gamma", 1.05070102F) * elu(x, op.real("alpha", 1.67326319F)); }

Expr shrink(Call& op, const Expr& x) {
  const double threshold = op.real("lambd", 0.5F);
  const double bias = op.real("bias", 0);
  return where(less(x, -threshold), x + bias, where(less(threshold, x), x - bias, 0));
}

}  // namespace

Operators activation_operators() {
  return {
      {"Celu", 12, kFloats,
       unary([](Call& op, const Expr& x) { return elu(x, op.real("alpha", 1), op.real("alpha", 1)); })},
      {"Clip", 6, kNumbers, unary(clip)},
      {"Elu", 6, kFloats, unary([](Call& op, const Expr& x) { return elu(x, op.real("alpha", 1)); })},
      {"Gelu", 20, kFloats, unary(gelu)},
      {"HardSigmoid", 6, kReals, unary(hard_sigmoid)},
      {"HardSwish", 14, kReals, unary([](const Expr& x) { return x * unit_clamp(x * (1.0 / 6) + 0.5); })},
      {"LeakyRelu", 6, kReals, unary([](Call& op, const Expr& x) { return leaky(x, op.real("alpha", 0.01F)); })},
      {"Mish", 18, kFloats, unary([](const Expr& x) { return x * ir::apply(Op::kTanh, {softplus(x)}); })},
      {"PRelu", 7, kNumbers, binary(leaky)},
      {"Relu", 6, kNumbers, unary([](const Expr& x) { return maximum(x, 0); })},
      {"Selu", 6, kFloats, unary(selu)},
      {"Shrink", 9, kReals, unary(shrink)},
      {"Sigmoid", 6, kFloats, unary(sigmoid)},
      {"Softplus", 1, kFloats, unary(softplus)},
      {"Tanh", 6, kFloats, unary(Op::kTanh)},
      {"ThresholdedRelu", 10, kReals,
       unary([](Call& op, const Expr& x) { return where(less(op.real("alpha", 1), x), x, 0); })},
  };
}

}  // namespace pumice::ops
