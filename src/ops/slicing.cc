// Operators that take tensors apart along an axis, and put them together.
#include "ops/slicing.h"

#include <algorithm>
#include <span>

#include "ops/registry.h"

namespace pumice::ops {
namespace {

// Beyond any axis, yet safe to add to.
constexpr int64_t kFar = int64_t{1} << 50;
// A size of more atoms than this comes from a long chain of operators, each of which would make it larger still.
constexpr int kHeavySize = 64;
constexpr size_t kMostTerms = 8;
// A driver's time grows faster than the shader that it compiles, so a Concat of many pieces joins them in groups first.
constexpr size_t kMostPieces = 64;
constexpr size_t kPiecesInGroup = 32;

// The elements that a Slice takes from one axis. If there are none, `first` may be anywhere.
struct Run {
  Dim first;
  Dim count;
};

Run run_between(Call& op, const Dim& size, const Dim& start, const Dim& end, int64_t step) {
  // Clamping is arithmetic, so that one program serves all sizes, unless the size is too heavy for more of it.
  const bool guards = size.weight() > kHeavySize;
  const auto lesser = [&](const Dim& a, const Dim& b) { return !guards ? min(a, b) : op.at_most(a, b) ? a : b; };
  const auto greater = [&](const Dim& a, const Dim& b) { return !guards ? max(a, b) : op.at_most(a, b) ? b : a; };
  const auto position = [&](const Dim& bound) {
    const Dim near = min(max(bound, -kFar), kFar);
    return op.at_most(0, bound) ? near : near + size;
  };
  const Dim first = step > 0 ? greater(position(start), 0) : lesser(greater(position(start), 0), size - 1);
  const Dim distance = step > 0 ? lesser(position(end), size) - first : first - greater(position(end), -1);
  const Dim count = ceil_div(greater(distance, 0), std::abs(step));
  return {count == 0 ? 0 : first, count};
}

// A long sum of sizes becomes a single atom, so that arithmetic on it takes constant time.
Dim shortened(const Dim& sum) {
  if (sum.terms().size() <= kMostTerms) return sum;
  return binary_atom(ir::Atom::Kind::kMax, sum, 0, {std::max(sum.range().low, 0.0), sum.range().high});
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

Dim total_size(std::span<const Value> pieces, int axis) {
  Dim total = 0;
  for (const Value& piece : pieces) total = total + piece.shape[axis];
  return shortened(total);
}

// A binary search, so that an element of a hundred pieces costs seven comparisons.
Expr concatenated(std::span<const Value> pieces, Index index, int axis) {
  if (pieces.size() == 1) {
    if (pieces[0].shape[axis] == 1) index[axis] = 0;
    return pieces[0](index);
  }
  const std::span head = pieces.first(pieces.size() / 2);
  const Dim split = total_size(head, axis);
  Index in_tail = index;
  in_tail[axis] = index[axis] - split;
  return branch(below(index[axis], split), concatenated(head, index, axis),
                concatenated(pieces.subspan(head.size()), in_tail, axis));
}

// `shape` has the sizes off the axis.
Value join_pieces(Call& op, std::span<const Value> pieces, Shape shape, int axis) {
  if (pieces.size() > kMostPieces) {
    std::vector<Value> groups;
    for (size_t i = 0; i < pieces.size(); i += kPiecesInGroup)
      groups.push_back(join_pieces(op, pieces.subspan(i, std::min(kPiecesInGroup, pieces.size() - i)), shape, axis));
    return join_pieces(op, groups, shape, axis);
  }
  shape[axis] = total_size(pieces, axis);
  return op.map(pieces[0].type, shape, [&](const Index& i) { return concatenated(pieces, i, axis); });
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
      if (i != axis) shape[i] = op.unify(shape[i], piece.shape[i], "sizes off the joined axis");
    }
  }
  return join_pieces(op, pieces, shape, axis);
}

std::vector<Dim> split_sizes(Call& op, const Dim& size) {
  if (op.has_input(1) && element_count(op.input(1).shape) != Dim(0)) return op.host_sizes(1);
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
    first = shortened(first + size);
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
