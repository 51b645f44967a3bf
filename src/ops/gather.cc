// Operators that read at indices which come from data. Every such index is checked.
#include "ops/checks.h"
#include "ops/registry.h"

namespace pumice::ops {
namespace {

// A failed check reads element 0 instead, so there must be one.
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

// An index out of range selects nothing.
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

Outputs lower_reverse_sequence(Call& op) {
  const Value& x = op.input(0);
  op.require(x.rank() >= 2, "the input must have rank 2 or more");
  const int64_t time = op.integer("time_axis", 0);
  op.require((time == 0 || time == 1) && op.integer("batch_axis", 1) == 1 - time,
             "time_axis and batch_axis must be 0 and 1, in either order");
  require_shape(op, op.input(1), {x.shape[1 - time]}, "sequence_lens");
  return op.map(x.type, x.shape, [&](const Index& i) {
    const Dim length = checked_position(op, op.input(1)({i[1 - time]}), x.shape[time] + 1, "sequence_lens");
    Index mirrored = i;
    mirrored[time] = length - 1 - i[time];
    return branch(below(i[time], length), x(mirrored), x(i));
  });
}

}  // namespace

Operators gather_operators() {
  return {
      {"Gather", 1, kAnyType, lower_gather},
      {"GatherElements", 11, kAnyType, lower_gather_elements},
      {"GatherND", 11, kAnyType, lower_gather_nd},
      {"OneHot", 9, kNumbers, lower_one_hot},
      {"ReverseSequence", 10, kAnyType, lower_reverse_sequence},
  };
}

}  // namespace pumice::ops
