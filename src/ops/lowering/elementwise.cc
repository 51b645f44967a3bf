#include "ops/lowering/elementwise.h"

#include <numeric>

namespace pumice::ops {

Value elementwise(Call& op, const std::vector<Value>& inputs, DataType like,
                  const std::function<Expr(const std::vector<Expr>&)>& expression) {
  Shape shape;
  for (const Value& input : inputs) shape = op.broadcast(shape, input.shape);
  std::vector<Expr> elements;
  elements.reserve(inputs.size());
  for (const Value& input : inputs) elements.push_back(op.broadcast_to(input, shape)(variables_over(shape)));
  Expr value = expression(elements);
  return op.map(value.type() == DataType::kBool ? DataType::kBool : like, shape, [&](const Index&) { return value; });
}

Lowering unary(std::function<Expr(Call&, const Expr&)> expression) {
  return [expression = std::move(expression)](Call& op) {
    return elementwise(op, {op.input(0)}, op.input(0).type, [&](const auto& x) { return expression(op, x[0]); });
  };
}

Lowering unary(std::function<Expr(const Expr&)> expression) {
  return unary([expression = std::move(expression)](Call&, const Expr& x) { return expression(x); });
}

Lowering unary(Op operation) {
  return unary([=](const Expr& x) { return ir::apply(operation, {x}); });
}

Lowering binary(std::function<Expr(const Expr&, const Expr&)> expression) {
  return [expression = std::move(expression)](Call& op) {
    return elementwise(op, op.inputs(), op.input(0).type,
                       [&](const auto& x) { return std::accumulate(x.begin() + 1, x.end(), x[0], expression); });
  };
}

Lowering binary(Op operation) {
  return binary([=](const Expr& a, const Expr& b) { return ir::apply(operation, {a, b}); });
}

}  // namespace pumice::ops
