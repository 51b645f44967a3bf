// Concat and Split.
#include <algorithm>
#include <span>

#include "ops/lowering/operator.h"
#include "ops/tensor/slice.h"

namespace pumice::ops {
namespace {

constexpr size_t kMostTerms = 8;
// A driver's compile time grows faster than the size of the shader. So a Concat of more than kMostInputs inputs first
// joins them kInputsInBatch at a time, in nodes of their own.
constexpr size_t kMostInputs = 64;
constexpr size_t kInputsInBatch = 32;

// Wraps a sum of many free sizes in max(sum, 0), which the algebra treats as a single atom. Otherwise every operation
// on the sum would take time in proportion to its terms.
Dim shortened(const Dim& sum) {
  if (sum.terms().size() <= kMostTerms) return sum;
  return binary_atom(ir::Atom::Kind::kMax, sum, 0, {std::max(sum.range().low, 0.0), sum.range().high});
}

Dim total_size(std::span<const Value> inputs, int axis) {
  Dim total = 0;
  for (const Value& input : inputs) total = total + input.shape[axis];
  return shortened(total);
}

// Finds the input that an index lies in by binary search, so that a hundred inputs cost seven comparisons.
Expr concatenated(std::span<const Value> inputs, Index index, int axis) {
  if (inputs.size() == 1) {
    if (inputs[0].shape[axis] == 1) index[axis] = 0;
    return inputs[0](index);
  }
  const std::span head = inputs.first(inputs.size() / 2);
  const Dim split = total_size(head, axis);
  Index in_tail = index;
  in_tail[axis] = index[axis] - split;
  return branch(below(index[axis], split), concatenated(head, index, axis),
                concatenated(inputs.subspan(head.size()), in_tail, axis));
}

// `shape` is that of the result, but for its size along `axis`, which is ignored.
Value concat(Call& op, std::span<const Value> inputs, Shape shape, int axis) {
  if (inputs.size() > kMostInputs) {
    std::vector<Value> batches;
    for (size_t i = 0; i < inputs.size(); i += kInputsInBatch)
      batches.push_back(concat(op, inputs.subspan(i, std::min(kInputsInBatch, inputs.size() - i)), shape, axis));
    return concat(op, batches, shape, axis);
  }
  shape[axis] = total_size(inputs, axis);
  return op.map(inputs[0].type, shape, [&](const Index& i) { return concatenated(inputs, i, axis); });
}

Outputs lower_concat(Call& op) {
  std::vector<Value> inputs = op.inputs();
  const auto is_empty = [](const Value& input) { return element_count(input.shape) == 0; };
  // As on ONNX Runtime's CPU provider, the shape of an empty input need not match the others.
  if (!std::ranges::all_of(inputs, is_empty)) std::erase_if(inputs, is_empty);
  const int axis = op.axis(op.get<int64_t>("axis"), inputs[0].rank());

  Shape shape = inputs[0].shape;
  for (const Value& input : std::span(inputs).subspan(1)) {
    op.require(input.rank() == std::ssize(shape), "the ranks differ");
    for (int i = 0; i < input.rank(); ++i) {
      if (i != axis) shape[i] = op.unify(shape[i], input.shape[i], "sizes off the joined axis");
    }
  }
  return concat(op, inputs, shape, axis);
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

Operators concat_split_operators() {
  return {
      {"Concat", 4, kAnyType, Signature(kVariadic, 1, "axis"), lower_concat},
      {"Split", 2, kAnyType, Signature(2, kVariadic, "axis num_outputs split"), lower_split},
  };
}

}  // namespace pumice::ops
