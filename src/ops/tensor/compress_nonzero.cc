// Compress and NonZero, by stream compaction. The first piece of each counts the selected elements. The second lists
// them, in the next stage, once the host knows how many there are.
#include "ops/algorithms/compaction.h"
#include "ops/lowering/operator.h"
#include "ops/lowering/pieces.h"
#include "ops/lowering/scalar_functions.h"

namespace pumice::ops {
namespace {

Outputs count_nonzero(Call& op) {
  const Value& x = op.input(0);
  const auto [prefix_sums, total] = count_selected(op, element_count(x.shape), [&](const Dim& place) {
    return cast(x(unflatten(place, x.shape)), DataType::kBool);
  });
  return std::vector{prefix_sums, total};
}

// The second piece. A scalar input is treated as a list of one element, as ONNX Runtime's CPU provider does.
Outputs list_nonzero(Call& op) {
  const Value indices = selected_indices(op, 0);
  const Shape shape = op.input(2).rank() == 0 ? Shape{1} : op.input(2).shape;
  return op.map(DataType::kInt64, {std::ssize(shape), indices.shape[0]},
                [&](const Index& i) { return pick(unflatten(Dim::of(indices({i[1]})), shape), i[0]); });
}

std::optional<int> axis_of(const Call& op, const Value& x) {
  const auto axis = op.find<int64_t>("axis");
  return axis ? std::optional(op.axis(*axis, x.rank())) : std::nullopt;
}

// The first piece. Conditions past the end of the axis are ignored, as ONNX Runtime's CPU provider does.
Outputs count_conditions(Call& op) {
  const Value& x = op.input(0);
  const Value& condition = op.input(1);
  op.require(condition.rank() == 1, "the condition must have rank 1");
  const auto axis = axis_of(op, x);
  const auto [prefix_sums, total] =
      count_selected(op, min(condition.shape[0], axis ? x.shape[*axis] : element_count(x.shape)),
                     [&](const Dim& place) { return condition({place}); });
  return std::vector{prefix_sums, total};
}

Outputs compress(Call& op) {
  const Value indices = selected_indices(op, 0);
  const Value& x = op.input(2);
  const auto axis = axis_of(op, x);
  if (!axis)
    return op.map(x.type, indices.shape, [&](const Index& i) { return x(unflatten(Dim::of(indices(i)), x.shape)); });
  Shape shape = x.shape;
  shape[*axis] = indices.shape[0];
  return op.map(x.type, shape, [&](Index i) {
    i[*axis] = Dim::of(indices({i[*axis]}));
    return x(i);
  });
}

}  // namespace

Operators compress_nonzero_operators() {
  return ir::join(in_pieces({"Compress", 9, kAnyType, Signature(2, 1, "axis")},
                            {{"Compress (count)", 0, count_conditions}, {"Compress (fill)", 2, compress}}),
                  in_pieces({"NonZero", 9, kAnyType, Signature(1, 1)},
                            {{"NonZero (count)", 0, count_nonzero}, {"NonZero (fill)", 2, list_nonzero}}));
}

}  // namespace pumice::ops
