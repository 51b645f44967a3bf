// Reductions over whole axes.
#include <algorithm>

#include "ops/functions.h"
#include "ops/node_builder.h"
#include "ops/registry.h"

namespace pumice::ops {
namespace {

// The result for one output, given one of its elements.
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

Lowering over_space(Reduction reduction) {
  return [=](Call& op) {
    op.require(op.input(0).rank() >= 2, "the input must have rank 2 or more");
    return reduce_axes(op, ir::slice(ir::iota(op.input(0).rank()), 2), true, reduction);
  };
}

Expr sum(NodeBuilder& node, const Expr& x) { return node.sum(x); }
Expr product(NodeBuilder& node, const Expr& x) { return node.combine(Op::kMul, x); }
Expr largest(NodeBuilder& node, const Expr& x) { return node.combine(Op::kMax, x); }
Expr smallest(NodeBuilder& node, const Expr& x) { return node.combine(Op::kMin, x); }

// The mean of nothing is 0, as on the CPU provider. Integers are summed in 64 bits, so that a mean that fits is right.
Expr mean(NodeBuilder& node, const Expr& x) {
  const DataType wide = is_float(x.type()) ? x.type() : is_unsigned(x.type()) ? DataType::kUint64 : DataType::kInt64;
  return node.sum(cast(x, wide)) / maximum(node.count(wide), 1);
}

Expr sum_of_magnitudes(NodeBuilder& node, const Expr& x) { return node.sum(magnitude(x)); }
Expr sum_of_squares(NodeBuilder& node, const Expr& x) { return node.sum(x * x); }

Expr as_real(const Expr& x) { return is_float(x.type()) ? x : cast(x, DataType::kFloat32); }

// Rounded down. From fp32's estimate, one of Newton's steps lands on the root or just above it.
Expr whole_root(const Expr& square) {
  const Expr estimate = maximum(cast(sqrt(as_real(square)), square.type()), 1);
  const Expr root = minimum((estimate + square / estimate) / 2, UINT32_MAX);
  return where(less(square, root * root), root - 1, root);
}

Expr length(NodeBuilder& node, const Expr& x) {
  if (is_float(x.type())) return sqrt(sum_of_squares(node, x));
  return whole_root(sum_of_squares(node, cast(x, DataType::kUint64)));
}

Expr log_sum(NodeBuilder& node, const Expr& x) { return log(node.sum(as_real(x))); }

// Shifted by the largest element, unless that is infinite and would cancel to NaN.
Expr log_sum_exp(NodeBuilder& node, const Expr& x) {
  const Expr top = largest(node, x);
  if (is_integer(x.type())) return top + cast(log(node.sum(exp(-as_real(top - x)))), x.type());
  const Expr shift = where(less(magnitude(top), highest(x.type())), top, 0);
  return shift + log(node.sum(exp(x - shift)));
}

// A NaN wins, as in NumPy.
Lowering place_of(Op extremum) {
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
    if (op.at_most(x.shape[axis], INT32_MAX)) place = cast(place, DataType::kInt32);  // Subgroups can exchange those.
    return node.store(DataType::kInt64, position_after(i, {axis}, op.flag("keepdims", true)),
                      node.combine(last ? Op::kMax : Op::kMin, place));
  };
}

}  // namespace

Operators reduction_operators() {
  return {
      {"ArgMax", 1, kNumbers, place_of(Op::kMax)},
      {"ArgMin", 1, kNumbers, place_of(Op::kMin)},
      {"GlobalAveragePool", 1, kFloats, over_space(mean)},
      {"GlobalMaxPool", 1, kFloats, over_space(largest)},
      {"ReduceL1", 1, kNumbers, over_axes(sum_of_magnitudes)},
      {"ReduceL2", 1, kNumbers, over_axes(length)},
      {"ReduceLogSum", 1, kNumbers, over_axes(log_sum)},
      {"ReduceLogSumExp", 1, kNumbers, over_axes(log_sum_exp)},
      {"ReduceMax", 1, kAnyType, over_axes(largest)},
      {"ReduceMean", 1, kNumbers, over_axes(mean)},
      {"ReduceMin", 1, kAnyType, over_axes(smallest)},
      {"ReduceProd", 1, kNumbers, over_axes(product)},
      {"ReduceSum", 1, kNumbers, over_axes(sum)},
      {"ReduceSumSquare", 1, kNumbers, over_axes(sum_of_squares)},
  };
}

}  // namespace pumice::ops
