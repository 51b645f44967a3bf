// Operators that rearrange a whole tensor. Each is index arithmetic, and costs no dispatch once it is fused.
#include <algorithm>

#include "ops/checks.h"
#include "ops/registry.h"

namespace pumice::ops {
namespace {

Value reshaped(Call& op, const Value& x, const Shape& shape) {
  return op.map(x.type, shape, [&](const Index& i) { return x(unflatten(flatten(i, extents_of(i)), x.shape)); });
}

Value transposed(Call& op, const Value& x, const std::vector<int>& order) {
  return op.map(x.type, select(x.shape, order), [&](const Index& i) {
    Index source(i.size());
    for (size_t axis = 0; axis < i.size(); ++axis) source[order[axis]] = i[axis];
    return x(source);
  });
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

Outputs lower_transpose(Call& op) {
  const Value& x = op.input(0);
  std::vector<int> order = ir::iota(x.rank());
  std::ranges::reverse(order);
  if (const auto perm = op.find<std::vector<int64_t>>("perm")) order = op.axes(*perm, x.rank());
  op.require(std::ssize(order) == x.rank(), "perm has {} entries for rank {}", order.size(), x.rank());
  return transposed(op, x, order);
}

Outputs lower_expand(Call& op) {
  const Value& x = op.input(0);
  Shape target = op.host_sizes(1);
  for (Dim& size : target) {
    op.require(op.at_most(0, size), "size {} is negative", op.value_of(size));
    size = max(size, 0);
  }
  const Shape shape = op.broadcast(x.shape, target);
  return op.map(x.type, shape, op.broadcast_to(x, shape));
}

int64_t block_size(const Call& op) {
  require_rank(op.input(0), 4, "the input");
  return count_attribute(op, "blocksize");
}

bool has_depth_last(const Call& op) {
  const std::string mode = op.text("mode", "DCR");
  op.require(mode == "DCR" || mode == "CRD", "mode is '{}', not 'DCR' or 'CRD'", mode);
  return mode == "DCR";
}

Outputs lower_depth_to_space(Call& op) {
  const Value& x = op.input(0);
  const int64_t block = block_size(op);
  const bool depth_last = has_depth_last(op);
  const Dim channels = divide_evenly(op, x.shape[1], block * block, "the number of channels");
  return op.map(x.type, {x.shape[0], channels, x.shape[2] * block, x.shape[3] * block}, [&](const Index& i) {
    const Dim in_block = mod(i[2], block) * block + mod(i[3], block);
    const Dim channel = depth_last ? in_block * channels + i[1] : i[1] * block * block + in_block;
    return x({i[0], channel, floor_div(i[2], block), floor_div(i[3], block)});
  });
}

Outputs lower_space_to_depth(Call& op) {
  const Value& x = op.input(0);
  const int64_t block = block_size(op);
  const Shape shape{x.shape[0], x.shape[1] * block * block, divide_evenly(op, x.shape[2], block, "the height"),
                    divide_evenly(op, x.shape[3], block, "the width")};
  return op.map(x.type, shape, [&](const Index& i) {
    const Index at = has_depth_last(op) ? unflatten(i[1], {block, block, x.shape[1]})
                                        : select(unflatten(i[1], {x.shape[1], block, block}), std::vector{1, 2, 0});
    return x({i[0], at[2], i[2] * block + at[0], i[3] * block + at[1]});
  });
}

}  // namespace

Operators reshape_operators() {
  return {
      {"DepthToSpace", 1, kAnyType, lower_depth_to_space},
      {"Expand", 8, kAnyType, lower_expand},
      {"Flatten", 1, kAnyType, lower_flatten},
      {"Identity", 1, kAnyType, [](Call& op) { return op.input(0); }},
      {"Reshape", 5, kAnyType, lower_reshape},
      {"SpaceToDepth", 1, kAnyType, lower_space_to_depth},
      {"Squeeze", 1, kAnyType, lower_squeeze},
      {"Transpose", 1, kAnyType, lower_transpose},
      {"Unsqueeze", 1, kAnyType, lower_unsqueeze},
  };
}

}  // namespace pumice::ops
