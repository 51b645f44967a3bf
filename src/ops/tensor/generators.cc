// Operators that generate a tensor from a few numbers or indices: ConstantOfShape, EyeLike, OneHot and Range.
#include "ops/lowering/operator.h"

namespace pumice::ops {
namespace {

Outputs lower_constant_of_shape(Call& op) {
  const Shape shape = op.host_sizes(0);
  for (const Dim& size : shape) op.require(op.at_most(0, size), "size {} is negative", op.value_of(size));
  const auto given = op.find<ConstantPtr>("value");
  if (!given) return op.map(DataType::kFloat32, shape, [](const Index&) { return Expr(0); });
  const Value fill = op.constant(*given);
  op.require(element_count(fill.shape) == 1, "value must have one element");
  return op.map(fill.type, shape, [&](const Index&) { return fill(Index(fill.rank())); });
}

Outputs lower_range(Call& op) {
  const Expr start = op.host_scalar(0);
  const Expr limit = op.host_scalar(1);
  const Expr delta = op.host_scalar(2);
  op.require(!op.holds(equal(delta, 0)), "delta is 0");

  Dim count;
  if (is_float(start.type())) {
    const Expr steps = cast(limit - start, DataType::kFloat64) / cast(delta, DataType::kFloat64);
    count = Dim::of(cast(ir::apply(Op::kCeil, {steps}), DataType::kInt64));
  } else {
    const auto size = [](const Expr& value) { return Dim::of(cast(value, DataType::kInt64)); };
    const int sign = op.holds(less(delta, 0)) ? -1 : 1;
    count = ceil_div(max((size(limit) - size(start)) * sign, 0), max(size(delta) * sign, 1));
  }
  return op.map(op.input(0).type, {max(count, 0)},
                [&](const Index& i) { return start + cast(Expr::size(i[0]), start.type()) * delta; });
}

Outputs lower_eye_like(Call& op) {
  const Value& x = op.input(0);
  op.require(x.rank() == 2, "the input must be a matrix");
  return op.map(op.type("dtype", x.type), x.shape,
                [&](const Index& i) { return equal(Expr::size(i[1] - i[0]), Expr::size(op.integer("k", 0))); });
}

// An index out of range gives the "off" value all along the new axis.
Outputs lower_one_hot(Call& op) {
  const Value& indices = op.input(0);
  const Value& values = op.input(2);
  const int axis = op.axis(op.integer("axis", -1), indices.rank() + 1);
  const Dim depth = op.host_size(1);
  op.require(op.at_most(1, depth), "depth is {}", op.value_of(depth));
  op.require(values.rank() == 1 && op.equals(values.shape[0], 2), "values must have two elements");
  Shape shape = indices.shape;
  shape.insert(shape.begin() + axis, depth);
  return op.map(values.type, shape, [&](const Index& i) {
    const Expr index = cast(indices(join(slice(i, 0, axis), slice(i, axis + 1))), DataType::kInt64);
    const Expr hot = where(less(index, 0), index + Expr::size(depth), index);
    return where(equal(hot, Expr::size(i[axis])), values({1}), values({0}));
  });
}

}  // namespace

Operators generators_operators() {
  return {
      {"ConstantOfShape", 9, kIntegers, Signature(1, 1, "value"), lower_constant_of_shape},
      {"EyeLike", 9, kAnyType, Signature(1, 1, "dtype k"), lower_eye_like},
      {"OneHot", 9, kNumbers, Signature(3, 1, "axis"), lower_one_hot},
      {"Range", 11, kNumbers, Signature(3, 1, "stash_type"), lower_range},
  };
}

}  // namespace pumice::ops
