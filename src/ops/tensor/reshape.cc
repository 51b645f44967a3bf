// Operators that change a tensor's shape and keep its elements in order. Each is only index arithmetic, which its
// readers take over, so it needs no dispatch.
#include <algorithm>

#include "ops/lowering/operator.h"

namespace pumice::ops {
namespace {

Value reshaped(Call& op, const Value& x, const Shape& shape) {
  return op.map(x.type, shape, [&](const Index& i) { return x(unflatten(flatten(i, extents_of(i)), x.shape)); });
}

Outputs lower_reshape(Call& op) {
  const Value& x = op.input(0);
  Shape shape = op.host_sizes(1);
  std::optional<size_t> inferred;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!op.at_most(0, shape[axis])) {
      op.require(op.equals(shape[axis], -1) && !inferred, "a shape may have one -1 and no other negative size");
      inferred = axis;
      shape[axis] = 1;
    } else if (!op.flag("allowzero") && op.equals(shape[axis], 0)) {
      op.require(axis < x.shape.size(), "the shape copies axis {}, which the input lacks", axis);
      shape[axis] = x.shape[axis];
    }
    shape[axis] = max(shape[axis], 0);
  }
  if (inferred) {
    op.require(op.at_most(1, element_count(shape)), "-1 cannot be inferred beside a size of 0");
    shape[*inferred] = floor_div(element_count(x.shape), element_count(shape));
  }
  Value result = reshaped(op, x, shape);
  op.unify(element_count(x.shape), element_count(shape), "the element counts of the input and the new shape");
  return result;
}

Outputs lower_flatten(Call& op) {
  const Value& x = op.input(0);
  const int64_t given = op.integer("axis", 1);
  const int axis = given == x.rank() ? x.rank() : op.axis(given, x.rank());
  return reshaped(op, x, {element_count(slice(x.shape, 0, axis)), element_count(slice(x.shape, axis))});
}

Outputs lower_squeeze(Call& op) {
  const Value& x = op.input(0);
  std::vector<int64_t> given = op.attribute_or_input("axes", 1).value_or(std::vector<int64_t>{});
  for (int64_t& axis : given) axis = op.axis(axis, x.rank());
  std::vector<int> kept;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (given.empty() ? !op.equals(x.shape[axis], 1) : std::ranges::count(given, axis) == 0) {
      kept.push_back(axis);
    } else {
      op.require(op.equals(x.shape[axis], 1), "axis {} does not have size 1", axis);
    }
  }
  return op.map(x.type, select(x.shape, kept), [&](const Index& i) {
    Index source(x.rank());
    for (size_t axis = 0; axis < i.size(); ++axis) source[kept[axis]] = i[axis];
    return x(source);
  });
}

Outputs lower_unsqueeze(Call& op) {
  const Value& x = op.input(0);
  const auto given = op.attribute_or_input("axes", 1);
  op.require(given.has_value(), "axes are missing");
  std::vector<int> added = op.axes(*given, x.rank() + static_cast<int>(given->size()));
  std::ranges::sort(added);
  Shape shape = x.shape;
  for (const int axis : added) shape.insert(shape.begin() + axis, 1);
  return reshaped(op, x, shape);
}

}  // namespace

Operators reshape_operators() {
  return {
      {"Flatten", 1, kAnyType, Signature(1, 1, "axis"), lower_flatten},
      {"Identity", 1, kAnyType, Signature(1, 1), [](Call& op) { return op.input(0); }},
      {"Reshape", 5, kAnyType, Signature(2, 1, "allowzero"), lower_reshape},
      {"Squeeze", 1, kAnyType, Signature(2, 1, "axes"), lower_squeeze},
      {"Unsqueeze", 1, kAnyType, Signature(2, 1, "axes"), lower_unsqueeze},
  };
}

}  // namespace pumice::ops
