// MatMulBnb4: a product with 4-bit weights in the format of bitsandbytes. A code picks one of 16 levels between -1 and
// 1, which is scaled by the largest magnitude in its block. Weights are decoded where they are used.
#include <array>
#include <memory>
#include <span>

#include "ir/codes.h"
#include "ops/lowering/checks.h"
#include "ops/lowering/node_builder.h"
#include "ops/lowering/operator.h"

namespace pumice::ops {
namespace {

using Levels = std::array<float, 16>;

// This is not ONNX's float4e2m1: it has other values, in another order.
constexpr Levels kFp4{0.0F,  1.0F / 192,  2.0F / 3,  1,  1.0F / 3,  0.5F,  1.0F / 6,  0.25F,
                      -0.0F, -1.0F / 192, -2.0F / 3, -1, -1.0F / 3, -0.5F, -1.0F / 6, -0.25F};
// QLoRA's NormalFloat: quantiles of the normal distribution.
constexpr Levels kNf4{-1,         -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F, -0.091050036F, 0,
                      0.0795803F, 0.1609302F,  0.2461123F,   0.33791524F, 0.44070983F,  0.562617F,    0.72295684F,   1};

Value levels_of(Call& op) {
  const auto quant_type = op.get<int64_t>("quant_type");
  op.require(quant_type == 0 || quant_type == 1, "quant_type is {}, not 0 (FP4) or 1 (NF4)", quant_type);
  const Levels& levels = quant_type == 0 ? kFp4 : kNf4;
  return op.constant(std::make_shared<const ir::Constant>(DataType::kFloat32, std::vector<int64_t>{16},
                                                          std::as_bytes(std::span(levels))));
}

// The decoded weight at [n, k]. The matrix is quantised as one flat row, so a block or a byte may span two of its rows.
Formula weights_of(Call& op, const Shape& shape) {
  const Value& bytes = op.input(1);
  const Value& absmax = op.input(2);
  const int64_t block_size = count_attribute(op, "block_size");
  require_shape(op, bytes, {ceil_div(element_count(shape), 2)}, "B");
  require_shape(op, absmax, {ceil_div(element_count(shape), block_size)}, "absmax");
  return [=, levels = levels_of(op)](const Index& i) {
    const Dim place = flatten(i, shape);
    // The first code of a byte is in its high bits, where ONNX has the second.
    const Expr code = ir::code_in_byte(4, bytes({floor_div(place, 2)}), place + 1);
    return levels({Dim::of(cast(code, DataType::kInt64))}) *
           cast(absmax({floor_div(place, block_size)}), DataType::kFloat32);
  };
}

Outputs lower_matmul_bnb4(Call& op) {
  const Value& a = op.input(0);
  op.require(a.rank() >= 1, "A is a scalar");
  const Shape shape{count_attribute(op, "N"), count_attribute(op, "K")};
  const Formula weights = weights_of(op, shape);
  const bool transposed = op.flag("transB", true);

  NodeBuilder node(op);
  const Index row = node.keep(slice(a.shape, 0, a.rank() - 1));
  const Dim column = node.keep(shape[transposed ? 0 : 1]);
  const Dim k = node.reduce(op.unify(a.shape.back(), shape[transposed ? 1 : 0], "the inner sizes of A and B"));
  const Expr weight = transposed ? weights({column, k}) : weights({k, column});
  return node.store(a.type, join(row, {column}), node.contract(a(join(row, {k})), weight, a.type));
}

}  // namespace

Operators matmul_bnb4_operators() {
  constexpr TypeSet kReal{DataType::kBfloat16, DataType::kFloat16, DataType::kFloat32};
  // training_mode changes no result.
  return {microsoft(
      {"MatMulBnb4", 1, kReal, Signature(3, 1, "K N block_size quant_type training_mode transB"), lower_matmul_bnb4})};
}

}  // namespace pumice::ops
