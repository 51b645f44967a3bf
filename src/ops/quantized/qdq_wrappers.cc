// The com.microsoft operators that equal a float operator between DequantizeLinear and QuantizeLinear (QDQ), and are
// lowered as just that: QLinearAdd and its like, DynamicQuantizeLSTM and QEmbedLayerNormalization.
#include "ops/lowering/checks.h"
#include "ops/lowering/composition.h"
#include "ops/lowering/operator.h"
#include "ops/quantized/affine.h"

namespace pumice::ops {
namespace {

using Name = Composition::Name;

// Dequantises input number `codes`. Its scale and its zero point are the next two inputs.
Name real_input(Call& op, Composition& c, size_t codes) {
  op.require(op.equals(element_count(op.input(codes + 1).shape), 1), "input {} must have one element", codes + 1);
  return c.add("DequantizeLinear", {c.input(codes), c.input(codes + 1), c.input(codes + 2)});
}

// Quantises `y` as the operator's output. Its scale is input number `scale`, its zero point the next input, and its
// type that of input number `like`.
Model finish(Call& op, Composition& c, const Name& y, size_t scale, size_t like = 0) {
  op.require(op.equals(element_count(op.input(scale).shape), 1), "input {} must have one element", scale);
  const int64_t type = to_onnx_type(op.input(like).type);
  return c.finish({c.add("QuantizeLinear", {y, c.input(scale), c.input(scale + 1)}, {{"output_dtype", type}})});
}

// For an operator whose inputs are (codes, scale, zero point) for each operand, and then the output's scale and zero
// point. `more` are attributes to add to those that it passes on to the `standard` operator.
Lowering qdq(const char* standard, size_t operands, const Composition::Attributes& more = {}) {
  return [=](Call& op) {
    Composition c(op);
    const int rank = op.input(0).rank();
    const bool channels_last = op.flag("channels_last");
    std::vector<Name> inputs;
    for (size_t i = 0; i < operands; ++i) inputs.push_back(real_input(op, c, 3 * i));
    if (channels_last) inputs[0] = c.channels_first(inputs[0], rank);
    Composition::Attributes attributes = op.node().attributes;
    attributes.insert(more.begin(), more.end());
    const Name y = c.add(standard, inputs, attributes);
    return finish(op, c, channels_last ? c.channels_last(y, rank) : y, 3 * operands);
  };
}

Outputs lower_concat(Call& op) {
  const size_t count = op.node().inputs.size();
  op.require(count >= 5 && count % 3 == 2, "each tensor must come with its scale and its zero point");
  Composition c(op);
  std::vector<Name> parts;
  for (size_t codes = 2; codes < count; codes += 3) parts.push_back(real_input(op, c, codes));
  return finish(op, c, c.add("Concat", parts, op.node().attributes), 0, 1);
}

Outputs lower_softmax(Call& op) {
  Composition c(op);
  const Name x = real_input(op, c, 0);
  const int64_t axis = op.axis(op.integer("axis", -1), op.input(0).rank());
  if (op.get<int64_t>("opset") >= 13) return finish(op, c, c.add("Softmax", {x}, {{"axis", axis}}), 3);
  const Name rows = c.add("Softmax", {c.add("Flatten", {x}, {{"axis", axis}})});
  return finish(op, c, c.add("Reshape", {rows, c.add("Shape", {x})}, {{"allowzero", int64_t{1}}}), 3);
}

Outputs lower_where(Call& op) {
  Composition c(op);
  return finish(op, c, c.add("Where", {c.input(0), real_input(op, c, 1), real_input(op, c, 4)}), 7, 1);
}

// Dequantises the weights, and runs a float LSTM. ONNX Runtime's CPU provider also quantises the activations, so
// Pumice's result is closer to that of the original float model.
Outputs lower_lstm(Call& op) {
  Composition c(op);
  // A weight is [directions, inputs, gates * hidden size], with one scale for each direction or for each column.
  const auto weights = [&](size_t codes, size_t scale) {
    require_rank(op.input(codes), 3, "each weight");
    const auto parameter = [&](size_t input) {
      const Name columns = c.add("Reshape", {c.input(input), c.integers({0, -1, 1})});
      return c.add("Cast", {columns}, {{"to", int64_t{to_onnx_type(DataType::kFloat32)}}});
    };
    const Name rows = c.add("Transpose", {c.input(codes)}, {{"perm", std::vector<int64_t>{0, 2, 1}}});
    const Name real = c.add("CastLike", {rows, c.input(scale)});
    return c.add("Mul", {c.add("Sub", {real, parameter(scale + 1)}), parameter(scale)});
  };
  std::vector inputs{c.input(0), weights(1, 8), weights(2, 10)};
  for (size_t i = 3; i < 8; ++i) inputs.push_back(c.input(i));
  return c.finish(c.add_with_outputs(3, "LSTM", inputs, op.node().attributes));
}

Outputs lower_embed_layer_normalization(Call& op) {
  Composition c(op);
  std::vector inputs{c.input(0), c.input(1)};
  for (size_t i = 2; i < 7; ++i) {
    inputs.push_back(op.has_input(i) ? c.add("DequantizeLinear", {c.input(i), c.input(i + 6), c.input(i + 11)}) : "");
  }
  inputs.push_back(c.input(7));
  return c.finish(c.add_with_outputs(2, "EmbedLayerNormalization", inputs, op.node().attributes, kMicrosoftDomain));
}

}  // namespace

Operators qdq_wrappers_operators() {
  return {
      microsoft(
          {"DynamicQuantizeLSTM",
           1,
           {DataType::kFloat32},
           Signature(12, 3, "activation_alpha activation_beta activations clip direction hidden_size input_forget"),
           lower_lstm}),
      microsoft({"QEmbedLayerNormalization",
                 1,
                 {DataType::kInt32},
                 Signature(18, 2, "epsilon"),
                 lower_embed_layer_normalization}),
      microsoft({"QLinearAdd", 1, kBytes, Signature(8, 1), qdq("Add", 2)}),
      microsoft({"QLinearAveragePool", 1, kBytes,
                 Signature(5, 1, "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides"),
                 qdq("AveragePool", 1, {{"count_include_overhang", int64_t{1}}})}),
      microsoft({"QLinearConcat", 1, {DataType::kFloat32}, Signature(kVariadic, 1, "axis"), lower_concat}),
      microsoft({"QLinearGlobalAveragePool", 1, kBytes, Signature(5, 1, "channels_last"), qdq("GlobalAveragePool", 1)}),
      microsoft({"QLinearLeakyRelu", 1, kBytes, Signature(5, 1, "alpha"), qdq("LeakyRelu", 1)}),
      microsoft({"QLinearMul", 1, kBytes, Signature(8, 1), qdq("Mul", 2)}),
      microsoft({"QLinearReduceMean", 1, kBytes, Signature(5, 1, "axes keepdims"), qdq("ReduceMean", 1)}),
      microsoft({"QLinearSigmoid", 1, kBytes, Signature(5, 1), qdq("Sigmoid", 1)}),
      microsoft({"QLinearSoftmax", 1, kBytes, Signature(5, 1, "axis opset"), lower_softmax}),
      microsoft({"QLinearWhere", 1, kBools, Signature(9, 1), lower_where}),
  };
}

}  // namespace pumice::ops
