// Expand and Tile, which repeat a tensor.
#include "ops/lowering/operator.h"

namespace pumice::ops {
namespace {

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

Outputs lower_tile(Call& op) {
  const Value& x = op.input(0);
  Shape shape = op.host_sizes(1);
  op.require(std::ssize(shape) == x.rank(), "there are {} repeats for rank {}", shape.size(), x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    op.require(op.at_most(0, shape[axis]) && op.at_most(shape[axis], INT32_MAX), "a repeat is {}",
               op.value_of(shape[axis]));
    shape[axis] = max(shape[axis], 0) * x.shape[axis];
  }
  return op.map(x.type, shape, [&](Index i) {
    for (int axis = 0; axis < x.rank(); ++axis) i[axis] = mod(i[axis], x.shape[axis]);
    return x(i);
  });
}

}  // namespace

Operators expand_tile_operators() {
  return {
      {"Expand", 8, kAnyType, Signature(2, 1), lower_expand},
      {"Tile", 6, kAnyType, Signature(2, 1), lower_tile},
  };
}

}  // namespace pumice::ops
