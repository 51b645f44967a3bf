// Activation functions.
#include <numbers>

#include "ops/elementwise.h"
#include "ops/functions.h"

namespace pumice::ops {
namespace {

Expr gelu(Call& op, const Expr& x) {
  const std::string approximate = op.text("approximate", "none");
  if (approximate == "none") return 0.5 * x * ir::apply(Op::kErfc, {x * (-1 / std::numbers::sqrt2)});
  op.require(approximate == "tanh", "approximate is '{}', not 'none' or 'tanh'", approximate);
  // (1 + tanh(u)) / 2 is sigmoid(2u), which is cheaper and does not cancel.
  constexpr double kTwiceScale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x * sigmoid(x * (kTwiceScale + kTwiceScale * 0.044715 * x * x));
}

Expr hard_sigmoid(Call& op, const Expr& x) { return clamp(x * op.real("alpha", 0.2F) + op.real("beta", 0.5F), 0, 1); }

Expr clip(Call& op, const Expr& x) {
  const auto bounded = [&](const Expr& value, Op operation, const char* attribute, size_t input) {
    if (const auto bound = op.find<float>(attribute)) return ir::apply(operation, {value, *bound});
    if (!op.has_input(input)) return value;
    op.require(op.equals(element_count(op.input(input).shape), 1), "{} must have one element", attribute);
    return ir::apply(operation, {value, op.scalar(input)});
  };
  return bounded(bounded(x, Op::kMax, "min", 1), Op::kMin, "max", 2);
}

Expr selu(Call& op, const Expr& x) { return op.real("gamma", 1.05070102F) * elu(x, op.real("alpha", 1.67326319F)); }
Expr swish(const Call& op, const Expr& x) { return x * sigmoid(op.real("alpha", 1) * x); }

Outputs lower_swiglu(Call& op) {
  return binary([&](const Expr& gate, const Expr& value) { return swish(op, gate) * value; })(op);
}

// Integers pass through fp32, as on the CPU provider.
Expr shrink(Call& op, const Expr& element) {
  const Expr x = is_float(element.type()) ? element : cast(element, DataType::kFloat32);
  const double threshold = op.real("lambd", 0.5F);
  const double bias = op.real("bias", 0);
  return where(less(x, -threshold), x + bias, where(less(threshold, x), x - bias, 0));
}

// ONNX has withdrawn these three, but models of opset 9 and before have them.
Expr affine(Call& op, const Expr& x) { return op.real("alpha", 1) * x + op.real("beta", 0); }
Expr parametric_softplus(Call& op, const Expr& x) { return op.real("alpha", 1) * softplus(op.real("beta", 1) * x); }
Expr scaled_tanh(Call& op, const Expr& x) {
  return op.real("alpha", 1) * ir::apply(Op::kTanh, {op.real("beta", 1) * x});
}

}  // namespace

Operators activation_operators() {
  return {
      {"Affine", 1, kFloats, unary(affine)},
      {"Celu", 12, kFloats,
       unary([](Call& op, const Expr& x) { return elu(x, op.real("alpha", 1), op.real("alpha", 1)); })},
      {"Clip", 6, kNumbers, unary(clip)},
      {"Elu", 6, kFloats, unary([](Call& op, const Expr& x) { return elu(x, op.real("alpha", 1)); })},
      {"Gelu", 20, kFloats, unary(gelu)},
      {"HardSigmoid", 6, kFloats, unary(hard_sigmoid)},
      {"HardSwish", 14, kFloats, unary([](const Expr& x) { return x * clamp(x * (1.0 / 6) + 0.5, 0, 1); })},
      {"LeakyRelu", 6, kFloats, unary([](Call& op, const Expr& x) { return leaky(x, op.real("alpha", 0.01F)); })},
      {"Mish", 18, kFloats, unary([](const Expr& x) { return x * ir::apply(Op::kTanh, {softplus(x)}); })},
      {"ParametricSoftplus", 1, kFloats, unary(parametric_softplus)},
      {"PRelu", 7, kNumbers, binary(leaky)},
      {"Relu", 6, kNumbers, unary([](const Expr& x) { return maximum(x, 0); })},
      {"ScaledTanh", 1, kFloats, unary(scaled_tanh)},
      {"Selu", 6, kFloats, unary(selu)},
      {"Shrink", 9, kNumbers, unary(shrink)},
      {"Sigmoid", 6, kFloats, unary(sigmoid)},
      {"Softplus", 1, kFloats, unary(softplus)},
      {"Softsign", 1, kFloats, unary(softsign)},
      {"SwiGLU", 28, kFloats, lower_swiglu},
      {"Swish", 24, kFloats, unary(swish)},
      {"Tanh", 6, kFloats, unary(Op::kTanh)},
      {"ThresholdedRelu", 1, kFloats,
       unary([](Call& op, const Expr& x) { return where(less(op.real("alpha", 1), x), x, 0); })},
  };
}

}  // namespace pumice::ops
