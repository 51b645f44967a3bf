// Gather, GatherElements and GatherND. Their indices come from data, so the shader checks each one.
#include "ops/lowering/operator.h"

namespace pumice::ops {
namespace {

// Checks an index that comes from data. A shader reads element 0 in place of a bad index, so an empty axis must be
// rejected here, unless the output is empty too and nothing is read.
Dim checked(Call& op, const Expr& index, const Dim& extent, const Index& output) {
  if (!op.at_most(1, extent)) {
    op.require(op.equals(element_count(extents_of(output)), 0), "an index is out of range for an axis of size 0");
  }
  return checked_index(index, extent, op.site());
}

Outputs lower_gather(Call& op) {
  const Value& data = op.input(0);
  const Value& indices = op.input(1);
  const int axis = op.axis(op.integer("axis", 0), data.rank());
  const Shape shape = join(join(slice(data.shape, 0, axis), indices.shape), slice(data.shape, axis + 1));
  return op.map(data.type, shape, [&](const Index& i) {
    const Dim picked = checked(op, indices(slice(i, axis, axis + indices.rank())), data.shape[axis], i);
    return data(join(join(slice(i, 0, axis), {picked}), slice(i, axis + indices.rank())));
  });
}

Outputs lower_gather_elements(Call& op) {
  const Value& data = op.input(0);
  const Value& indices = op.input(1);
  const int axis = op.axis(op.integer("axis", 0), data.rank());
  op.require(indices.rank() == data.rank(), "the data and the indices differ in rank");
  for (int other = 0; other < data.rank(); ++other) {
    op.require(other == axis || op.at_most(indices.shape[other], data.shape[other]),
               "the indices are larger than the data on axis {}", other);
  }
  return op.map(data.type, indices.shape, [&](const Index& i) {
    Index source = i;
    source[axis] = checked(op, indices(i), data.shape[axis], i);
    return data(source);
  });
}

Outputs lower_gather_nd(Call& op) {
  const Value& data = op.input(0);
  const Value& indices = op.input(1);
  const int64_t batch = op.integer("batch_dims", 0);
  op.require(batch >= 0 && batch < indices.rank() && batch < data.rank(), "batch_dims {} is out of range", batch);
  const int64_t picks = op.pin(indices.shape.back());
  op.require(batch + picks <= data.rank(), "an index has {} coordinates, too many for the data", picks);
  for (int axis = 0; axis < batch; ++axis) op.unify(data.shape[axis], indices.shape[axis], "the batch sizes");

  const int leading = indices.rank() - 1;
  return op.map(
      data.type, join(slice(indices.shape, 0, leading), slice(data.shape, batch + picks)), [&](const Index& i) {
        Index source = slice(i, 0, batch);
        for (int64_t pick = 0; pick < picks; ++pick) {
          source.push_back(checked(op, indices(join(slice(i, 0, leading), {pick})), data.shape[batch + pick], i));
        }
        return data(join(source, slice(i, leading)));
      });
}

}  // namespace

Operators gather_operators() {
  return {
      {"Gather", 1, kAnyType, Signature(2, 1, "axis"), lower_gather},
      {"GatherElements", 11, kAnyType, Signature(2, 1, "axis"), lower_gather_elements},
      {"GatherND", 11, kAnyType, Signature(2, 1, "batch_dims"), lower_gather_nd},
  };
}

}  // namespace pumice::ops
