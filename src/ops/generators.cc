// Operators that make a tensor from sizes and read no element of a large one.
#include <algorithm>

#include "ops/functions.h"
#include "ops/registry.h"

namespace pumice::ops {
namespace {

Outputs lower_shape(Call& op) {
  const Value& x = op.input(0);
  const auto bound = [&](const char* attribute, int64_t fallback) {
    const int64_t axis = op.integer(attribute, fallback);
    return std::clamp<int64_t>(axis < 0 ? axis + x.rank() : axis, 0, x.rank());
  };
  const int64_t start = bound("start", 0);
  const Shape sizes = slice(x.shape, start, std::max(start, bound("end", x.rank())));
  return op.map(DataType::kInt64, {std::ssize(sizes)}, [&](const Index& i) { return pick(sizes, i[0]); });
}

Outputs lower_size(Call& op) {
  return op.map(DataType::kInt64, {}, [&](const Index&) { return Expr::size(element_count(op.input(0).shape)); });
}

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

}  // namespace

Operators generator_operators() {
  return {
      {"ConstantOfShape", 9, kIntegers, lower_constant_of_shape},
      {"Range", 11, kNumbers, lower_range},
      {"Shape", 1, kAnyType, lower_shape},
      {"Size", 1, kAnyType, lower_size},
  };
}

}  // namespace pumice::ops
