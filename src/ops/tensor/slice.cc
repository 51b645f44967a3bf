// Slice. Its starts and ends may be symbolic, so one program serves them all. Its axes and steps are pinned.
#include "ops/tensor/slice.h"

#include <algorithm>

#include "ops/lowering/operator.h"

namespace pumice::ops {
namespace {

// Bounds and steps are clamped to this. It is longer than any axis, and a size can be added to it without overflow.
constexpr int64_t kFar = int64_t{1} << 50;
// A symbolic size with more atoms than this comes from a long chain of Slices, each of which makes it larger.
constexpr int kHeavySize = 64;

// The elements that a Slice takes from one axis. If `count` is 0, `first` may be out of range.
struct Run {
  Dim first;
  Dim count;
};

Run run_between(Call& op, const Dim& size, const Dim& start, const Dim& end, int64_t step) {
  // The bounds are clamped by symbolic min and max, so that one program serves all sizes. If the size is already a huge
  // expression, guards choose the side instead, and the expression stops growing.
  const bool uses_guards = size.weight() > kHeavySize;
  const auto lesser = [&](const Dim& a, const Dim& b) { return !uses_guards ? min(a, b) : op.at_most(a, b) ? a : b; };
  const auto greater = [&](const Dim& a, const Dim& b) { return !uses_guards ? max(a, b) : op.at_most(a, b) ? b : a; };
  const auto position = [&](const Dim& bound) {
    const Dim near = min(max(bound, -kFar), kFar);
    return op.at_most(0, bound) ? near : near + size;
  };
  const Dim first = step > 0 ? greater(position(start), 0) : lesser(greater(position(start), 0), size - 1);
  const Dim distance = step > 0 ? lesser(position(end), size) - first : first - greater(position(end), -1);
  const Dim count = ceil_div(greater(distance, 0), std::abs(step));
  return {count == 0 ? 0 : first, count};
}

std::vector<Dim> slice_bounds(Call& op, const char* attribute, size_t input) {
  if (op.version() >= 10) return op.host_sizes(input);
  const auto values = op.get<std::vector<int64_t>>(attribute);
  return {values.begin(), values.end()};
}

Outputs lower_slice(Call& op) {
  const Value& x = op.input(0);
  const std::vector<Dim> starts = slice_bounds(op, "starts", 1);
  const std::vector<Dim> ends = slice_bounds(op, "ends", 2);
  const auto given_axes = op.attribute_or_input("axes", 3);
  const std::vector<int> axes = given_axes ? op.axes(*given_axes, x.rank()) : ir::iota(starts.size());
  const std::vector<int64_t> steps = op.has_input(4) ? op.host_constants(4) : std::vector<int64_t>(starts.size(), 1);
  op.require(ends.size() == starts.size() && axes.size() == starts.size() && steps.size() == starts.size(),
             "starts, ends, axes and steps differ in length");

  Shape shape = x.shape;
  Index first(x.rank(), 0);
  Index stride(x.rank(), 1);
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = op.axis(axes[i], x.rank());
    const int64_t step = std::clamp(steps[i], -kFar, kFar);
    op.require(step != 0, "a step is 0");
    const Run run = run_between(op, x.shape[axis], starts[i], ends[i], step);
    first[axis] = run.first;
    shape[axis] = run.count;
    stride[axis] = step;
  }
  return op.map(x.type, shape, [&](Index i) {
    for (size_t axis = 0; axis < i.size(); ++axis) i[axis] = first[axis] + i[axis] * stride[axis];
    return x(i);
  });
}

}  // namespace

Value part_of(Call& op, const Value& x, int axis, const Dim& first, const Dim& count) {
  Shape shape = x.shape;
  shape[axis] = count;
  return op.map(x.type, shape, [&](Index i) {
    i[axis] = i[axis] + first;
    return x(i);
  });
}

Operators slice_operators() {
  return {
      {"Slice", 1, kAnyType, Signature(5, 1, "axes ends starts"), lower_slice},
  };
}

}  // namespace pumice::ops
