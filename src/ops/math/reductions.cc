// Reductions over whole axes: the Reduce operators, ArgMax and ArgMin.
#include <algorithm>

#include "ops/lowering/node_builder.h"
#include "ops/lowering/operator.h"
#include "ops/lowering/scalar_functions.h"

namespace pumice::ops {
namespace {

// Adds the reductions of the element `x` to `node`, and returns the value to store.
using Reduction = Expr (*)(NodeBuilder& node, const Expr& x);

Index position_after(const Index& index, const std::vector<int>& axes, bool keep_axes) {
  Index position;
  for (int axis = 0; axis < std::ssize(index); ++axis) {
    if (std::ranges::count(axes, axis) == 0) {
      position.push_back(index[axis]);
    } else if (keep_axes) {
      position.emplace_back(0);
    }
  }
  return position;
}

Value reduce_axes(Call& op, const std::vector<int>& axes, bool keep_axes, Reduction reduction) {
  const Value& x = op.input(0);
  NodeBuilder node(op);
  const Index index = node.loop_over(x.shape, axes);
  const Expr element = x.type == DataType::kBool ? cast(x(index), DataType::kUint8) : x(index);
  return node.store(x.type, position_after(index, axes, keep_axes), reduction(node, element));
}

Lowering over_axes(Reduction reduction) {
  return [=](Call& op) {
    const int rank = op.input(0).rank();
    std::vector<int> axes;
    for (const int64_t axis : op.attribute_or_input("axes", 1).value_or(std::vector<int64_t>{})) {
      axes.push_back(op.axis(axis, rank));
    }
    if (axes.empty() && !op.flag("noop_with_empty_axes")) axes = ir::iota(rank);
    return reduce_axes(op, axes, op.flag("keepdims", true), reduction);
  };
}

Expr sum(NodeBuilder& node, const Expr& x) { return node.sum(x); }
Expr product(NodeBuilder& node, const Expr& x) { return node.combine(Op::kMul, x); }
Expr largest(NodeBuilder& node, const Expr& x) { return node.combine(Op::kMax, x); }
Expr smallest(NodeBuilder& node, const Expr& x) { return node.combine(Op::kMin, x); }

// The mean of no elements is 0, as on ONNX Runtime's CPU provider. Integers are summed in 64 bits, because the sum may
// overflow a type that holds the mean.
Expr mean(NodeBuilder& node, const Expr& x) {
  const DataType wide = is_float(x.type()) ? x.type() : is_unsigned(x.type()) ? DataType::kUint64 : DataType::kInt64;
  return node.sum(cast(x, wide)) / maximum(node.count(wide), 1);
}

Expr sum_of_magnitudes(NodeBuilder& node, const Expr& x) { return node.sum(magnitude(x)); }
Expr sum_of_squares(NodeBuilder& node, const Expr& x) { return node.sum(x * x); }

Expr as_real(const Expr& x) { return is_float(x.type()) ? x : cast(x, DataType::kFloat32); }

// The integer square root, rounded down. One Newton iteration from the fp32 estimate gives the root or one more.
Expr integer_sqrt(const Expr& square) {
  const Expr estimate = maximum(cast(sqrt(as_real(square)), square.type()), 1);
  const Expr root = minimum((estimate + square / estimate) / 2, UINT32_MAX);
  return where(less(square, root * root), root - 1, root);
}

Expr l2_norm(NodeBuilder& node, const Expr& x) {
  if (is_float(x.type())) return sqrt(sum_of_squares(node, x));
  return integer_sqrt(sum_of_squares(node, cast(x, DataType::kUint64)));
}

Expr log_sum(NodeBuilder& node, const Expr& x) { return log(node.sum(as_real(x))); }

// The largest element is subtracted first, so that exp cannot overflow, unless it is infinite and would give NaN.
Expr log_sum_exp(NodeBuilder& node, const Expr& x) {
  const Expr top = largest(node, x);
  if (is_integer(x.type())) return top + cast(log(node.sum(exp(-as_real(top - x)))), x.type());
  const Expr shift = where(less(magnitude(top), highest(x.type())), top, 0);
  return shift + log(node.sum(exp(x - shift)));
}

// ArgMax and ArgMin, as two reductions: the extreme value, and then the first or last index that has it. A NaN counts
// as the extreme, as in NumPy.
Lowering arg_extremum(Op extremum) {
  return [=](Call& op) {
    const Value& x = op.input(0);
    const int axis = op.axis(op.integer("axis", 0), x.rank());
    const Shape others = join(slice(x.shape, 0, axis), slice(x.shape, axis + 1));
    op.require(op.at_most(1, x.shape[axis]) || op.equals(element_count(others), 0), "axis {} is empty", axis);
    NodeBuilder node(op);
    const Index i = node.loop_over(x.shape, {axis});
    Expr wins = equal(x(i), node.combine(extremum, x(i)));
    if (is_float(x.type)) wins = wins | is_nan(x(i));
    const bool last = op.flag("select_last_index");
    Expr place = where(wins, Expr::size(i[axis]), Expr::size(last ? 0 : x.shape[axis] - 1));
    if (op.at_most(x.shape[axis], INT32_MAX)) place = cast(place, DataType::kInt32);  // Subgroup shuffles need 32 bits.
    return node.store(DataType::kInt64, position_after(i, {axis}, op.flag("keepdims", true)),
                      node.combine(last ? Op::kMax : Op::kMin, place));
  };
}

}  // namespace

Operators reductions_operators() {
  return {
      {"ArgMax", 1, kNumbers, Signature(1, 1, "axis keepdims select_last_index"), arg_extremum(Op::kMax)},
      {"ArgMin", 1, kNumbers, Signature(1, 1, "axis keepdims select_last_index"), arg_extremum(Op::kMin)},
      {"ReduceL1", 1, kNumbers, Signature(2, 1, "axes keepdims noop_with_empty_axes"), over_axes(sum_of_magnitudes)},
      {"ReduceL2", 1, kNumbers, Signature(2, 1, "axes keepdims noop_with_empty_axes"), over_axes(l2_norm)},
      {"ReduceLogSum", 1, kNumbers, Signature(2, 1, "axes keepdims noop_with_empty_axes"), over_axes(log_sum)},
      {"ReduceLogSumExp", 1, kNumbers, Signature(2, 1, "axes keepdims noop_with_empty_axes"), over_axes(log_sum_exp)},
      {"ReduceMax", 1, kAnyType, Signature(2, 1, "axes keepdims noop_with_empty_axes"), over_axes(largest)},
      {"ReduceMean", 1, kNumbers, Signature(2, 1, "axes keepdims noop_with_empty_axes"), over_axes(mean)},
      {"ReduceMin", 1, kAnyType, Signature(2, 1, "axes keepdims noop_with_empty_axes"), over_axes(smallest)},
      {"ReduceProd", 1, kNumbers, Signature(2, 1, "axes keepdims noop_with_empty_axes"), over_axes(product)},
      {"ReduceSum", 1, kNumbers, Signature(2, 1, "axes keepdims noop_with_empty_axes"), over_axes(sum)},
      {"ReduceSumSquare", 1, kNumbers, Signature(2, 1, "axes keepdims noop_with_empty_axes"),
       over_axes(sum_of_squares)},
  };
}

}  // namespace pumice::ops
