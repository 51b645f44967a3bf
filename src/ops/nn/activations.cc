// Activation functions. Those that come fused with a bias or a product are in fused.cc.
#include "ops/lowering/composition.h"
#include "ops/lowering/elementwise.h"
#include "ops/lowering/operator.h"
#include "ops/lowering/scalar_functions.h"

namespace pumice::ops {
namespace {

Expr chosen_gelu(Call& op, const Expr& x) {
  const std::string approximate = op.text("approximate", "none");
  op.require(approximate == "none" || approximate == "tanh", "approximate is '{}', not 'none' or 'tanh'", approximate);
  return approximate == "none" ? gelu(x) : gelu_by_tanh(x);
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

Expr leaky_relu(Call& op, const Expr& x) { return leaky(x, op.real("alpha", 0.01F)); }
Expr thresholded_relu(Call& op, const Expr& x) { return where(less(op.real("alpha", 1), x), x, 0); }
Expr plain_elu(Call& op, const Expr& x) { return elu(x, op.real("alpha", 1)); }
Expr celu(Call& op, const Expr& x) { return elu(x, op.real("alpha", 1), op.real("alpha", 1)); }
Expr selu(Call& op, const Expr& x) { return op.real("gamma", 1.05070102F) * elu(x, op.real("alpha", 1.67326319F)); }
Expr mish(const Expr& x) { return x * ir::apply(Op::kTanh, {softplus(x)}); }
Expr hard_swish(const Expr& x) { return x * clamp(x * (1.0 / 6) + 0.5, 0, 1); }
Expr swish(const Call& op, const Expr& x) { return x * sigmoid(op.real("alpha", 1) * x); }

Outputs lower_swiglu(Call& op) {
  return binary([&](const Expr& gate, const Expr& value) { return swish(op, gate) * value; })(op);
}

// Integers are converted to fp32 and back, as ONNX Runtime's CPU provider does it.
Expr shrink(Call& op, const Expr& element) {
  const Expr x = is_float(element.type()) ? element : cast(element, DataType::kFloat32);
  const double threshold = op.real("lambd", 0.5F);
  const double bias = op.real("bias", 0);
  return where(less(x, -threshold), x + bias, where(less(threshold, x), x - bias, 0));
}

// ONNX has withdrawn Affine, ParametricSoftplus and ScaledTanh, but models of opset 9 and before may have them.
Expr affine(Call& op, const Expr& x) { return op.real("alpha", 1) * x + op.real("beta", 0); }
Expr parametric_softplus(Call& op, const Expr& x) { return op.real("alpha", 1) * softplus(op.real("beta", 1) * x); }
Expr scaled_tanh(Call& op, const Expr& x) {
  return op.real("alpha", 1) * ir::apply(Op::kTanh, {op.real("beta", 1) * x});
}

Outputs lower_quick_gelu(Call& op) {
  Composition c(op);
  const Composition::Name alpha = c.scalar(evaluated_as(op.input(0).type), op.real("alpha", 1.702F));
  return c.finish({c.add("Mul", {c.input(0), c.add("Sigmoid", {c.add("Mul", {c.input(0), alpha})})})});
}

}  // namespace

Operators activations_operators() {
  return {
      {"Affine", 1, kFloats, Signature(1, 1, "alpha beta"), unary(affine)},
      {"Celu", 12, kFloats, Signature(1, 1, "alpha"), unary(celu)},
      {"Clip", 6, kNumbers, Signature(3, 1, "max min"), unary(clip)},
      {"Elu", 6, kFloats, Signature(1, 1, "alpha"), unary(plain_elu)},
      {"Gelu", 20, kFloats, Signature(1, 1, "approximate"), unary(chosen_gelu)},
      {"HardSigmoid", 6, kFloats, Signature(1, 1, "alpha beta"), unary(hard_sigmoid)},
      {"HardSwish", 14, kFloats, Signature(1, 1), unary(hard_swish)},
      {"LeakyRelu", 6, kFloats, Signature(1, 1, "alpha"), unary(leaky_relu)},
      {"Mish", 18, kFloats, Signature(1, 1), unary(mish)},
      {"ParametricSoftplus", 1, kFloats, Signature(1, 1, "alpha beta"), unary(parametric_softplus)},
      {"PRelu", 7, kNumbers, Signature(2, 1), binary(leaky)},
      {"Relu", 6, kNumbers, Signature(1, 1), unary([](const Expr& x) { return maximum(x, 0); })},
      {"ScaledTanh", 1, kFloats, Signature(1, 1, "alpha beta"), unary(scaled_tanh)},
      {"Selu", 6, kFloats, Signature(1, 1, "alpha gamma"), unary(selu)},
      {"Shrink", 9, kNumbers, Signature(1, 1, "bias lambd"), unary(shrink)},
      {"Sigmoid", 6, kFloats, Signature(1, 1), unary(sigmoid)},
      {"Softplus", 1, kFloats, Signature(1, 1), unary(softplus)},
      {"Softsign", 1, kFloats, Signature(1, 1), unary(softsign)},
      {"SwiGLU", 28, kFloats, Signature(2, 1, "alpha"), lower_swiglu},
      {"Swish", 24, kFloats, Signature(1, 1, "alpha"), unary(swish)},
      {"Tanh", 6, kFloats, Signature(1, 1), unary(Op::kTanh)},
      {"ThresholdedRelu", 1, kFloats, Signature(1, 1, "alpha"), unary(thresholded_relu)},
      microsoft({"Gelu", 1, kFloats, Signature(1, 1), unary(chosen_gelu)}),
      microsoft({"QuickGelu", 1, kFloats, Signature(1, 1, "alpha"), lower_quick_gelu}),
  };
}

}  // namespace pumice::ops
