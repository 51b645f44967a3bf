// Softmax and its relatives. Each subtracts the largest element of a row first, so that exp cannot overflow.
#include "ops/nn/softmax.h"

#include "ops/lowering/checks.h"
#include "ops/lowering/node_builder.h"
#include "ops/lowering/operator.h"
#include "ops/lowering/scalar_functions.h"

namespace pumice::ops {
namespace {

// Before version 13, `axis` splits the tensor into a matrix, and a row is all the axes from there on.
std::vector<int> softmax_axes(const Call& op) {
  const int rank = op.input(0).rank();
  const int axis = op.axis(op.integer("axis", op.version() < 13 ? 1 : -1), rank);
  return op.version() < 13 ? axes_from(axis, rank) : std::vector{axis};
}

Value softmax(Call& op, const Value& x, const std::vector<int>& axes) {
  NodeBuilder node(op);
  const Index i = node.loop_over(x.shape, axes);
  const Expr element = x(i);
  const Expr shifted = element - node.combine(Op::kMax, element);
  const Expr total = node.sum(exp(shifted));
  return node.store(x.type, i, exp(shifted) / total);
}

Outputs lower_softmax(Call& op) { return softmax(op, op.input(0), softmax_axes(op)); }

Outputs lower_log_softmax(Call& op) {
  const Value& x = op.input(0);
  NodeBuilder node(op);
  const Index i = node.loop_over(x.shape, softmax_axes(op));
  return node.store(x.type, i, log_softmax(node, x(i))(x(i)));
}

// The 1 goes to the first of the largest elements. A NaN counts as the largest, as in NumPy's argmax.
Outputs lower_hardmax(Call& op) {
  const Value& x = op.input(0);
  const std::vector<int> axes = softmax_axes(op);
  NodeBuilder node(op);
  const Index i = node.loop_over(x.shape, axes);
  const Expr place = Expr::size(flatten(select(i, axes), select(x.shape, axes)));
  const Expr wins = equal(x(i), node.combine(Op::kMax, x(i))) | is_nan(x(i));
  return node.store(x.type, i, equal(place, node.combine(Op::kMin, where(wins, place, highest(DataType::kInt64)))));
}

// The input and the bias are both read as matrices, split at `axis`. With is_inner_broadcast, each row of the bias
// serves several consecutive rows of the input. Without it, the whole bias repeats.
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

}  // namespace

// The largest element adds exp(0) = 1 to the sum. That 1 is kept apart and the rest goes through log(1 + x), since
// otherwise it would round away the tiny loss of a confident prediction.
std::function<Expr(const Expr&)> log_softmax(NodeBuilder& node, const Expr& x) {
  const Expr largest = node.combine(Op::kMax, x);
  const Expr is_largest = equal(x - largest, 0);
  const Expr smaller = node.sum(where(is_largest, 0, exp(x - largest)));
  const Expr rest = smaller + (node.sum(cast(is_largest, x.type())) - 1);
  return [=, log_total = log_one_plus(rest)](const Expr& element) { return element - largest - log_total; };
}

Operators softmax_operators() {
  return {
      {"Hardmax", 1, kFloats, Signature(1, 1, "axis"), lower_hardmax},
      {"LogSoftmax", 1, kFloats, Signature(1, 1, "axis"), lower_log_softmax},
      {"Softmax", 1, kFloats, Signature(1, 1, "axis"), lower_softmax},
      microsoft({"BiasSoftmax", 1, kFloats, Signature(2, 1, "axis is_inner_broadcast"), lower_bias_softmax}),
  };
}

}  // namespace pumice::ops
