// The com.microsoft operators that fuse a bias, an activation or a transposition into another operator. Pumice takes
// them apart into standard ones, and its passes then fuse those.
#include <algorithm>
#include <array>

#include "ops/lowering/checks.h"
#include "ops/lowering/composition.h"
#include "ops/lowering/operator.h"
#include "ops/registry.h"

namespace pumice::ops {
namespace {

using Name = Composition::Name;
using Permutation = std::vector<int64_t>;

// `x` plus the optional input number `bias`, which must be as long as the last axis of `columns`.
Name biased(Call& op, Composition& c, const Name& x, size_t bias, const Shape& columns) {
  if (!op.has_input(bias)) return x;
  op.require(!columns.empty(), "the input is a scalar");
  require_shape(op, op.input(bias), {columns.back()}, "the bias");
  return c.add("Add", {x, c.input(bias)});
}

Name scaled(const Call& op, Composition& c, const Name& x, float factor) {
  return c.add("Mul", {x, c.scalar(evaluated_as(op.input(0).type), factor)});
}

// The activations that ONNX Runtime's optimisers may fuse into a Conv, a Gemm or a MatMul.
constexpr auto kActivations = std::to_array<std::string_view>(
    {"Celu", "Clip", "Elu", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "ParametricSoftplus", "Relu", "ScaledTanh",
     "Selu", "Shrink", "Sigmoid", "Softmax", "Softplus", "Softsign", "Tanh", "ThresholdedRelu"});

std::optional<std::string> unknown_activation(const Candidate& candidate) {
  const auto* name = std::get_if<std::string>(candidate.node.find("activation"));
  if (!name || name->empty() || (std::ranges::count(kActivations, *name) != 0 && find_operator("", *name))) {
    return std::nullopt;
  }
  return fmt::format("Pumice does not have the activation '{}'", *name);
}

// Applies the activation that the node names, if any. FusedConv lists the activation's parameters in activation_params.
// The other operators give them as attributes whose names start with "activation_".
Name activated(const Call& op, Composition& c, const Name& x) {
  const std::string name = op.text("activation", "");
  if (name.empty()) return x;
  const auto listed = op.find<std::vector<float>>("activation_params").value_or(std::vector<float>{});
  if (name == "Clip") {
    op.require(listed.size() == 2, "Clip needs two activation_params");
    const DataType type = evaluated_as(op.input(0).type);
    return c.add(name, {x, c.scalar(type, listed[0]), c.scalar(type, listed[1])});
  }
  Composition::Attributes attributes;
  for (size_t i = 0; i < std::min<size_t>(listed.size(), 2); ++i) attributes[i == 0 ? "alpha" : "beta"] = listed[i];
  constexpr std::string_view kPrefix = "activation_";
  for (const auto& [attribute, value] : op.node().attributes) {
    if (attribute.starts_with(kPrefix)) attributes[attribute.substr(kPrefix.size())] = value;
  }
  return c.add(name, {x}, attributes);
}

Lowering biased_gelu(const char* approximation) {
  return [=](Call& op) {
    Composition c(op);
    return c.finish(
        {c.add("Gelu", {biased(op, c, c.input(0), 1, op.input(0).shape)}, {{"approximate", approximation}})});
  };
}

Outputs lower_bias_split_gelu(Call& op) {
  Composition c(op);
  const Name sum = biased(op, c, c.input(0), 1, op.input(0).shape);
  divide_evenly(op, op.input(1).shape[0], 2, "the hidden size");
  const auto halves = c.add_with_outputs(2, "Split", {sum}, {{"axis", int64_t{-1}}, {"num_outputs", int64_t{2}}});
  return c.finish({c.add("Mul", {halves[0], c.add("Gelu", {halves[1]})})});
}

Outputs lower_gemm_fast_gelu(Call& op) {
  Composition c(op);
  const Name sum = biased(op, c, c.add("MatMul", {c.input(0), c.input(1)}), 2, op.input(1).shape);
  return c.finish({c.add("Gelu", {sum}, {{"approximate", "tanh"}})});
}

Outputs lower_bias_add(Call& op) {
  require_shape(op, op.input(2), op.input(0).shape, "skip");
  Composition c(op);
  return c.finish({c.add("Add", {biased(op, c, c.input(0), 1, op.input(0).shape), c.input(2)})});
}

Outputs lower_fused_matmul(Call& op) {
  Composition c(op);
  const auto operand = [&](size_t input, const std::string& letter) {
    Permutation order = unpermuted(op.input(input).rank());
    if (order.size() < 2) return c.input(input);
    // With transBatch, axis 0 is the matrix's rows, and moves to its usual place after the batch axes.
    if (op.flag("transBatch" + letter)) std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
    if (op.flag("trans" + letter)) std::swap(order.back(), order[order.size() - 2]);
    return c.add("Transpose", {c.input(input)}, {{"perm", order}});
  };
  const Name product = c.add("MatMul", {operand(0, "A"), operand(1, "B")});
  return c.finish({activated(op, c, scaled(op, c, product, op.real("alpha", 1)))});
}

Outputs lower_fused_gemm(Call& op) {
  Composition c(op);
  return c.finish({activated(op, c, c.add("Gemm", op.node().inputs, op.node().attributes))});
}

Outputs lower_fused_conv(Call& op) {
  Composition c(op);
  const Name y = c.add("Conv", {c.input(0), c.input(1), c.input(2)}, op.node().attributes);
  return c.finish({activated(op, c, op.has_input(3) ? c.add("Add", {y, c.input(3)}) : y)});
}

}  // namespace

Operators fused_operators() {
  return {
      microsoft({"BiasAdd", 1, kFloats, Signature(3, 1), lower_bias_add}),
      microsoft({"BiasGelu", 1, kFloats, Signature(2, 1), biased_gelu("none")}),
      microsoft({"BiasSplitGelu", 1, kFloats, Signature(2, 1), lower_bias_split_gelu}),
      microsoft({"FastGelu", 1, kFloats, Signature(2, 1), biased_gelu("tanh")}),
      microsoft({"FusedConv", 1, kFloats,
                 Signature(4, 1, "activation activation_params auto_pad dilations group kernel_shape pads strides"),
                 lower_fused_conv, unknown_activation}),
      microsoft(
          {"FusedGemm", 1, kFloats,
           Signature(3, 1, "activation activation_alpha activation_beta activation_gamma alpha beta transA transB"),
           lower_fused_gemm, unknown_activation}),
      microsoft({"FusedMatMul", 1, kFloats, Signature(2, 1, "alpha transA transB transBatchA transBatchB"),
                 lower_fused_matmul}),
      microsoft({"FusedMatMulActivation", 1, kFloats,
                 Signature(2, 1,
                           "activation activation_alpha activation_axis activation_beta activation_gamma alpha transA "
                           "transB transBatchA transBatchB"),
                 lower_fused_matmul, unknown_activation}),
      microsoft({"GemmFastGelu", 1, kFloats, Signature(3, 1), lower_gemm_fast_gelu}),
      microsoft({"TransposeMatMul", 1, kFloats, Signature(2, 1, "alpha transA transB"), lower_fused_matmul}),
  };
}

}  // namespace pumice::ops
