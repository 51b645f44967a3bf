// QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear, with scales per tensor, per axis or per block.
#include "ops/lowering/checks.h"
#include "ops/lowering/operator.h"
#include "ops/quantized/affine.h"

namespace pumice::ops {
namespace {

// Reads the scale (input 1) or the zero point (input 2) at an index into the data.
Formula parameter_of(Call& op, size_t input) {
  const Shape& shape = op.input(0).shape;
  const int64_t axis = op.integer("axis", 1);
  if (!op.has_input(input) || op.equals(element_count(op.input(input).shape), 1))
    return broadcast_parameter(op, input, shape, axis);

  const Value& parameter = op.input(input);
  const char* name = input == 1 ? "the scale" : "the zero point";
  op.require(op.node().domain.empty() || op.find<int64_t>("axis") || op.node().op != "DequantizeLinear",
             "without an axis, {} must have one element", name);
  if (op.integer("block_size", 0) == 0) {
    require_rank(parameter, 1, name);
    return broadcast_parameter(op, parameter, shape, axis);
  }
  const int64_t block = count_attribute(op, "block_size");
  const int blocked = op.axis(axis, op.input(0).rank());
  Shape blocks = shape;
  blocks[blocked] = ceil_div(shape[blocked], block);
  require_shape(op, parameter, blocks, name);
  return [=](Index i) {
    i[blocked] = floor_div(i[blocked], block);
    return parameter(i);
  };
}

Outputs lower_quantize(Call& op) {
  const Value& x = op.input(0);
  const DataType type = op.type("output_dtype", op.has_input(2) ? op.input(2).type : DataType::kUint8);
  op.require(bit_size(type) <= (is_float(type) ? 8 : 16), "{} is not a quantised type", name_of(type));
  const DataType precision = op.type("precision", DataType::kFloat32);
  const Formula scale = parameter_of(op, 1);
  const Formula zero_point = parameter_of(op, 2);
  const auto rounded = [&](const Expr& value) { return cast(cast(value, precision), DataType::kFloat32); };
  return op.map(type, x.shape, [&](const Index& i) {
    const Expr scaled = rounded(ir::apply(Op::kExactDiv, {rounded(x(i)), rounded(scale(i))}));
    if (is_float(type) && !op.flag("saturate", true)) return cast(scaled + cast(zero_point(i), scaled.type()), type);
    return quantized(scaled, zero_point(i), type);
  });
}

Outputs lower_dequantize(Call& op) {
  const Value& x = op.input(0);
  const Formula scale = parameter_of(op, 1);
  const Formula zero_point = parameter_of(op, 2);
  return op.map(op.type("output_dtype", op.input(1).type), x.shape,
                [&](const Index& i) { return dequantized(x(i), zero_point(i), scale(i)); });
}

Outputs lower_dynamic_quantize(Call& op) {
  const auto [codes, scale, zero_point] = quantize_dynamically(op, op.input(0));
  return std::vector{codes, scale, zero_point};
}

}  // namespace

Operators quantize_linear_operators() {
  constexpr TypeSet kReal{DataType::kBfloat16, DataType::kFloat16, DataType::kFloat32, DataType::kInt32};
  constexpr TypeSet kQuantized = kCodes | kBytes | TypeSet{DataType::kInt16, DataType::kUint16, DataType::kInt32};
  return {
      {"DequantizeLinear", 10, kQuantized, Signature(3, 1, "axis block_size output_dtype"), lower_dequantize},
      {"DynamicQuantizeLinear", 11, {DataType::kFloat32}, Signature(1, 3), lower_dynamic_quantize},
      {"QuantizeLinear", 10, kReal, Signature(3, 1, "axis block_size output_dtype precision saturate"), lower_quantize},
      microsoft({"DequantizeLinear", 1, kQuantized, Signature(3, 1, "axis"), lower_dequantize}),
      microsoft({"QuantizeLinear", 1, kReal, Signature(3, 1, "axis"), lower_quantize}),
  };
}

}  // namespace pumice::ops
