#include "ops/algorithms/compaction.h"

#include "ops/lowering/node_builder.h"

namespace pumice::ops {

SelectionCounts count_selected(Call& op, const Dim& length, const std::function<Expr(const Dim&)>& is_selected) {
  const DataType type = op.at_most(length, INT32_MAX) ? DataType::kInt32 : DataType::kInt64;
  const Value counts =
      prefix_scan(op, Op::kAdd, type, {length}, 0, [&](const Index& i) { return cast(is_selected(i[0]), type); });
  return {counts, op.map(type, {}, [&](const Index&) { return branch(below(length, 1), 0, counts({length - 1})); })};
}

Value selected_indices(Call& op, size_t first_input) {
  const Value& counts = op.input(first_input);
  const Dim total = max(op.host_size(first_input + 1), 0);
  NodeBuilder node(op);
  const Dim place = node.keep(counts.shape[0]);
  const Expr before = branch(below(place, 1), 0, counts({place - 1}));
  node.only_if(less(before, counts({place})));
  return node.store(counts.type, {total}, {Dim::of(before)}, Expr::size(place));
}

}  // namespace pumice::ops
