// TopK, as a stable argsort of which only the first k indices are needed.
#include "ops/algorithms/sort.h"
#include "ops/lowering/operator.h"

namespace pumice::ops {
namespace {

Outputs lower_top_k(Call& op) {
  const Value& x = op.input(0);
  const int axis = op.axis(op.integer("axis", -1), x.rank());
  const Dim k = op.version() < 10 ? op.get<int64_t>("k") : op.host_size(1);
  op.require(op.at_most(0, k) && op.at_most(k, x.shape[axis]), "k is {}, for an axis of size {}", op.value_of(k),
             op.value_of(x.shape[axis]));
  const auto without_axis = [&](const Index& i) { return join(slice(i, 0, axis), slice(i, axis + 1)); };
  const Shape rows = without_axis(x.shape);
  const Value order = argsort(op, element_count(rows), x.shape[axis], max(k, 0), [&](const Dim& row, const Dim& place) {
    Index i = unflatten(row, rows);
    i.insert(i.begin() + axis, place);
    return op.flag("largest", true) ? descending(sort_key(x(i))) : sort_key(x(i));
  });

  Shape shape = x.shape;
  shape[axis] = k;
  const auto source = [&](const Index& i) { return order({flatten(without_axis(i), rows), i[axis]}); };
  const Value values = op.map(x.type, shape, [&](Index i) {
    i[axis] = Dim::of(source(i));
    return x(i);
  });
  return std::vector{values, op.map(DataType::kInt64, shape, source)};
}

}  // namespace

Operators top_k_operators() {
  return {
      {"TopK", 1, kNumbers, Signature(2, 2, "axis k largest sorted"), lower_top_k},
  };
}

}  // namespace pumice::ops
