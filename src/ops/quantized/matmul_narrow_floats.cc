// com.microsoft's products with a weight of 4-bit or 8-bit floats, which has a scale for each block along K.
#include "ir/codes.h"
#include "ops/lowering/checks.h"
#include "ops/lowering/node_builder.h"
#include "ops/lowering/operator.h"
#include "ops/lowering/scalar_functions.h"
#include "ops/quantized/affine.h"

namespace pumice::ops {
namespace {

// `weight` is over [n, k], and `activation` may change each element of A first.
Value multiply(Call& op, const Shape& weights, const Formula& weight, size_t bias,
               const std::function<Expr(const Expr&)>& activation) {
  const Value& a = op.input(0);
  op.require(a.rank() >= 1, "A is a scalar");
  op.unify(a.shape.back(), weights[1], "the last size of A and K");
  if (op.has_input(bias)) require_shape(op, op.input(bias), {weights[0]}, "the bias");
  NodeBuilder node(op);
  const Index row = node.keep(slice(a.shape, 0, a.rank() - 1));
  const Dim n = node.keep(weights[0]);
  const Dim k = node.reduce(weights[1]);
  const Expr sum = node.contract(activation(a(join(row, {k}))), weight({n, k}), a.type);
  return node.store(a.type, join(row, {n}), sum + (op.has_input(bias) ? op.input(bias)({n}) : 0));
}

// Reads input 2 at [n, k].
Formula block_scales(Call& op, const Shape& weights, int64_t default_block) {
  const int64_t block = count_attribute(op, "block_size", default_block);
  require_shape(op, op.input(2), {weights[0], ceil_div(weights[1], block)}, "the scales");
  return [block, scales = op.input(2)](const Index& i) { return scales({i[0], floor_div(i[1], block)}); };
}

Outputs lower_fp4(Call& op) {
  const Value& bytes = op.input(1);
  require_rank(bytes, 2, "B");
  const Shape shape{bytes.shape[0], 2 * bytes.shape[1]};
  const Formula scale = block_scales(op, shape, 16);
  const Expr global_scale = op.scalar(3);
  const auto weight = [&](const Index& i) {
    const Expr code = code_at(bytes, i, 4);
    return ir::decode(DataType::kFloat4E2M1, code) * (global_scale * ir::decode(DataType::kFloat8E4M3, scale(i)));
  };
  return multiply(op, shape, weight, 5, std::identity());
}

Outputs lower_fp8(Call& op) {
  const Value& codes = op.input(1);
  require_rank(codes, 2, "B");
  const Formula scale = block_scales(op, codes.shape, 128);
  const auto activation = [&](const Expr& x) {
    if (!op.has_input(3)) return x;
    return saturating_cast(ir::apply(Op::kExactDiv, {x, op.scalar(3)}), DataType::kFloat8E4M3) * op.scalar(3);
  };
  return multiply(op, codes.shape, [&](const Index& i) { return codes(i) * scale(i); }, 4, activation);
}

}  // namespace

Operators matmul_narrow_floats_operators() {
  constexpr TypeSet kHalves{DataType::kBfloat16, DataType::kFloat16};
  return {
      microsoft({"MatMulBlockQuantizedFp4Weight", 1, kHalves, Signature(6, 1, "block_size"), lower_fp4}),
      microsoft({"MatMulBlockQuantizedFp8Weight", 1, kHalves, Signature(5, 1, "block_size"), lower_fp8}),
  };
}

}  // namespace pumice::ops
