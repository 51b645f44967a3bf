// MatMul and Gemm.
#include "ops/math/matmul.h"

#include <algorithm>

#include "ops/lowering/node_builder.h"
#include "ops/lowering/operator.h"

namespace pumice::ops {
namespace {

Outputs lower_gemm(Call& op) {
  const Value& a = op.input(0);
  const Value& b = op.input(1);
  op.require(a.rank() == 2 && b.rank() == 2, "A and B must be matrices");
  const int a_rows = op.flag("transA") ? 1 : 0;
  const int b_rows = op.flag("transB") ? 1 : 0;

  NodeBuilder node(op);
  const Dim m = node.keep(a.shape[a_rows]);
  const Dim n = node.keep(b.shape[1 - b_rows]);
  const Dim k = node.reduce(op.unify(a.shape[1 - a_rows], b.shape[b_rows], "the inner sizes"));
  const Expr lhs = a_rows == 0 ? a({m, k}) : a({k, m});
  const Expr rhs = b_rows == 0 ? b({k, n}) : b({n, k});
  Expr value = node.contract(lhs, rhs, a.type) * op.real("alpha", 1);
  if (const float beta = op.real("beta", 1); op.has_input(2) && beta != 0) {
    value = value + op.broadcast_to(op.input(2), ir::extents_of({m, n}))({m, n}) * beta;
  }
  return node.store(a.type, {m, n}, value);
}

}  // namespace

Value matmul(Call& op, const Value& a, const Value& b) {
  op.require(a.rank() > 0 && b.rank() > 0, "an operand is a scalar");
  const auto batch_of = [](const Value& x) { return slice(x.shape, 0, std::max(x.rank() - 2, 0)); };
  const Shape batch_shape = op.broadcast(batch_of(a), batch_of(b));

  NodeBuilder node(op);
  const Index batch = node.keep(batch_shape);
  const Index row = a.rank() > 1 ? Index{node.keep(a.shape[a.rank() - 2])} : Index{};
  const Index column = b.rank() > 1 ? Index{node.keep(b.shape.back())} : Index{};
  const Dim k = node.reduce(op.unify(a.shape.back(), b.shape[std::max(b.rank() - 2, 0)], "the inner sizes"));
  const auto element = [&](const Value& x, const Index& in_matrix) {
    const Index index = join(batch, in_matrix);
    return op.broadcast_to(x, extents_of(index))(index);
  };
  const Expr product = node.contract(element(a, join(row, {k})), element(b, join({k}, column)), a.type);
  return node.store(a.type, join(join(batch, row), column), product);
}

Operators matmul_operators() {
  return {
      {"Gemm", 7, kFloats, Signature(3, 1, "alpha beta transA transB"), lower_gemm},
      {"MatMul", 1, kNumbers, Signature(2, 1), [](Call& op) { return matmul(op, op.input(0), op.input(1)); }},
  };
}

}  // namespace pumice::ops
