// The com.microsoft operators that stand for a few standard ones. Pumice spells them out, and fuses them its own way.
#include <algorithm>
#include <array>

#include "ops/checks.h"
#include "ops/composition.h"
#include "ops/normalization.h"
#include "ops/registry.h"

namespace pumice::ops {
namespace {

using Name = Composition::Name;
using Permutation = std::vector<int64_t>;

// `x` plus the optional input `bias`, which has one entry for each of `size` columns.
Name biased(Call& op, Composition& c, const Name& x, size_t bias, const Shape& columns) {
  if (!op.has_input(bias)) return x;
  op.require(!columns.empty(), "the input is a scalar");
  require_shape(op, op.input(bias), {columns.back()}, "the bias");
  return c.add("Add", {x, c.input(bias)});
}

Name scaled(const Call& op, Composition& c, const Name& x, float factor) {
  return c.add("Mul", {x, c.scalar(evaluated_as(op.input(0).type), factor)});
}

// The activations that ORT's optimisers fold into a product.
constexpr auto kActivations = std::to_array<std::string_view>(
    {"Celu", "Clip", "Elu", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "ParametricSoftplus", "Relu", "ScaledTanh",
     "Selu", "Shrink", "Sigmoid", "Softmax", "Softplus", "Softsign", "Tanh", "ThresholdedRelu"});

std::optional<std::string> unknown_activation(const Node& node) {
  const auto* name = std::get_if<std::string>(node.find("activation"));
  if (!name || name->empty() || (std::ranges::count(kActivations, *name) != 0 && find_operator("", *name))) {
    return std::nullopt;
  }
  return fmt::format("Pumice does not have the activation '{}'", *name);
}

// Its parameters are a list, or else attributes whose names start with "activation_".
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

Outputs lower_quick_gelu(Call& op) {
  Composition c(op);
  return c.finish(
      {c.add("Mul", {c.input(0), c.add("Sigmoid", {scaled(op, c, c.input(0), op.real("alpha", 1.702F))})})});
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

// Both are lists of rows. The bias's rows either each serve several in a row, or repeat as a whole.
Outputs lower_bias_softmax(Call& op) {
  const Value& x = op.input(0);
  const Value& bias = op.input(1);
  const int axis = op.axis(op.integer("axis", 1), x.rank());
  if (!op.at_most(1, element_count(x.shape))) return x;
  const Shape outer = slice(x.shape, 0, axis);
  const Shape inner = slice(x.shape, axis);
  const Dim bias_rows = divide_evenly(op, element_count(bias.shape), element_count(inner), "the size of the bias");
  const Dim repeats = divide_evenly(op, element_count(outer), bias_rows, "the number of rows");
  const Value sum = op.map(evaluated_as(x.type), x.shape, [&](const Index& i) {
    const Dim row = flatten(slice(i, 0, axis), outer);
    const Dim bias_row = op.flag("is_inner_broadcast") ? floor_div(row, repeats) : mod(row, bias_rows);
    return x(i) + bias(unflatten(bias_row * element_count(inner) + flatten(slice(i, axis), inner), bias.shape));
  });
  const Value y = softmax(op, sum, axes_from(axis, x.rank()));
  return op.map(x.type, x.shape, y);
}

Outputs lower_fused_matmul(Call& op) {
  Composition c(op);
  const auto operand = [&](size_t input, const std::string& letter) {
    Permutation order = unpermuted(op.input(input).rank());
    if (order.size() < 2) return c.input(input);
    // The first axis moves behind the batch's.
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

// The weights have their channels last too.
Outputs lower_nhwc_conv(Call& op) {
  const int rank = op.input(0).rank();
  op.require(rank >= 3 && op.input(1).rank() == rank, "the input and the weights must have one rank, of 3 or more");
  Composition c(op);
  const Name y = c.add("Conv", {c.channels_first(c.input(0), rank), c.channels_first(c.input(1), rank), c.input(2)},
                       op.node().attributes);
  return c.finish({c.channels_last(y, rank)});
}

Outputs lower_conv_transpose_with_dynamic_pads(Call& op) {
  Composition::Attributes attributes = op.node().attributes;
  if (op.has_input(2)) attributes["pads"] = op.host_constants(2);
  Composition c(op);
  return c.finish({c.add("ConvTranspose", {c.input(0), c.input(1), c.input(3)}, attributes)});
}

// SkipGroupNorm too, which first adds two more inputs.
Outputs lower_group_norm(Call& op) {
  const int rank = op.input(0).rank();
  op.require(rank >= 3, "the input must have rank 3 or more");
  const int64_t activation = op.integer("activation", 0);
  op.require(activation == 0 || activation == 1, "activation is {}, not 0 or 1", activation);
  const bool is_last = op.flag("channels_last", true);
  Composition c(op);
  const auto as_standard = [&](const Name& x) { return is_last ? c.channels_first(x, rank) : x; };
  const auto as_given = [&](const Name& x) { return is_last ? c.channels_last(x, rank) : x; };

  Name sum = as_standard(c.input(0));
  for (const size_t input : {3, 4}) {
    if (!op.has_input(input)) continue;
    const int given = op.input(input).rank();
    op.require(input == 3 ? given == 2 || given == rank : given == 1, "input {} has the wrong rank", input);
    const Permutation spatial = ir::slice(unpermuted(given + rank - 2), given);
    const Name term =
        given == rank ? as_standard(c.input(input)) : c.add("Unsqueeze", {c.input(input), c.integers(spatial)});
    sum = c.add("Add", {sum, term});
  }
  Name y = c.add("GroupNormalization", {sum, c.input(1), c.input(2)},
                 {{"num_groups", count_attribute(op, "groups")}, {"epsilon", op.real("epsilon", 1e-5F)}});
  if (activation == 1) y = c.add("Mul", {y, c.add("Sigmoid", {y})});
  return c.finish({as_given(y), as_given(sum)});
}

}  // namespace

Operators fused_operators() {
  Operators rows{
      {"BiasAdd", 1, kFloats, lower_bias_add},
      {"BiasGelu", 1, kFloats, biased_gelu("none")},
      {"BiasSoftmax", 1, kFloats, lower_bias_softmax},
      {"BiasSplitGelu", 1, kFloats, lower_bias_split_gelu},
      {"ConvTransposeWithDynamicPads", 1, kFloats, lower_conv_transpose_with_dynamic_pads},
      {"FastGelu", 1, kFloats, biased_gelu("tanh")},
      {"FusedConv", 1, kFloats, lower_fused_conv, unknown_activation},
      {"FusedGemm", 1, kFloats, lower_fused_gemm, unknown_activation},
      {"FusedMatMul", 1, kFloats, lower_fused_matmul},
      {"FusedMatMulActivation", 1, kFloats, lower_fused_matmul, unknown_activation},
      {"Gelu", 1, kFloats, biased_gelu("none")},
      {"GemmFastGelu", 1, kFloats, lower_gemm_fast_gelu},
      {"GroupNorm", 1, kFloats, lower_group_norm},
      {"NhwcConv", 1, kFloats, lower_nhwc_conv},
      {"QuickGelu", 1, kFloats, lower_quick_gelu},
      {"SkipGroupNorm", 1, kFloats, lower_group_norm},
      {"TransposeMatMul", 1, kFloats, lower_fused_matmul},
  };
  for (Operator& row : rows) row.domain = kMicrosoftDomain;
  return rows;
}

}  // namespace pumice::ops
