// ReverseSequence, which reverses each sequence of a batch up to its own length.
#include "ops/lowering/checks.h"
#include "ops/lowering/operator.h"

namespace pumice::ops {
namespace {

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

Operators reverse_sequence_operators() {
  return {
      {"ReverseSequence", 10, kAnyType, Signature(2, 1, "batch_axis time_axis"), lower_reverse_sequence},
  };
}

}  // namespace pumice::ops
