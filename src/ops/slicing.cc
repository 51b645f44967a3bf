// Operators that take tensors apart along an axis, and put them together.
#include "ops/slicing.h"

#include <algorithm>
#include <span>

#include "ops/registry.h"

namespace pumice::ops {
namespace {

// Beyond any axis, yet safe to add to.
constexpr int64_t kFar = int64_t{1} << 50;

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
    const Dim& size = x.shape[axis];
    const int64_t step = std::clamp(steps[i], -kFar, kFar);
    op.require(step != 0, "a step is 0");
    const auto position = [&](const Dim& bound, const Dim& low, const Dim& high) {
      const Dim from_start = op.at_most(0, bound) ? min(bound, kFar) : max(bound, -kFar) + size;
      return min(max(from_start, low), high);
    };
    first[axis] = position(starts[i], 0, step > 0 ? size : size - 1);
    const Dim distance =
        step > 0 ? position(ends[i], 0, size) - first[axis] : first[axis] - position(ends[i], -1, size - 1);
    shape[axis] = ceil_div(max(distance, 0), std::abs(step));
    stride[axis] = step;
  }
  return op.map(x.type, shape, [&](Index i) {
    for (size_t axis = 0; axis < i.size(); ++axis) i[axis] = first[axis] + i[axis] * stride[axis];
    return x(i);
  });
}

// A binary search, so that an element of a hundred pieces costs seven comparisons.
Expr concatenated(std::span<const Value> pieces, Index index, int axis) {
  if (pieces.size() == 1) {
    if (pieces[0].shape[axis] == 1) index[axis] = 0;
    return pieces[0](index);
  }
  const std::span head = pieces.first(pieces.size() / 2);
  Dim split = 0;
  for (const Value& piece : head) split = split + piece.shape[axis];
  Index in_tail = index;
  in_tail[axis] = index[axis] - split;
  return branch(below(index[axis], split), concatenated(head, index, axis),
                concatenated(pieces.subspan(head.size()), in_tail, axis));
}

Outputs lower_concat(Call& op) {
  std::vector<Value> pieces = op.inputs();
  const auto is_empty = [](const Value& piece) { return element_count(piece.shape) == 0; };
  // As on the CPU provider, an empty piece need not match the others.
  if (!std::ranges::all_of(pieces, is_empty)) std::erase_if(pieces, is_empty);
  const int axis = op.axis(op.get<int64_t>("axis"), pieces[0].rank());

  Shape shape = pieces[0].shape;
  for (const Value& piece : std::span(pieces).subspan(1)) {
    op.require(piece.rank() == std::ssize(shape), "the ranks differ");
    for (int i = 0; i < piece.rank(); ++i) {
      shape[i] =
          i == axis ? shape[i] + piece.shape[i] : op.unify(shape[i], piece.shape[i], "sizes off the joined axis");
    }
  }
  return op.map(pieces[0].type, shape, [&](const Index& i) { return concatenated(pieces, i, axis); });
}

std::vector<Dim> split_sizes(Call& op, const Dim& size) {
  if (op.has_input(1)) return op.host_sizes(1);
  if (const auto given = op.find<std::vector<int64_t>>("split")) return {given->begin(), given->end()};
  const int64_t count = std::ssize(op.node().outputs);
  std::vector<Dim> sizes(count, op.version() >= 18 ? ceil_div(size, count) : floor_div(size, count));
  if (op.version() >= 18) sizes.back() = size - sizes[0] * (count - 1);
  return sizes;
}

Outputs lower_split(Call& op) {
  const Value& x = op.input(0);
  const int axis = op.axis(op.integer("axis", 0), x.rank());
  std::vector<Value> parts;
  Dim first = 0;
  for (const Dim& size : split_sizes(op, x.shape[axis])) {
    op.require(op.at_most(0, size) && op.at_most(size, x.shape[axis]), "a part has size {}", op.value_of(size));
    parts.push_back(part_of(op, x, axis, first, size));
    first = first + size;
  }
  op.require(parts.size() == op.node().outputs.size(), "there are {} parts for {} outputs", parts.size(),
             op.node().outputs.size());
  op.unify(first, x.shape[axis], "the sum of the parts and the size of the axis");
  return parts;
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

Operators slicing_operators() {
  return {
      {"Concat", 4, kAnyType, lower_concat},
      {"Slice", 1, kAnyType, lower_slice},
      {"Split", 2, kAnyType, lower_split},
  };
}

}  // namespace pumice::ops
