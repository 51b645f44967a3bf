#include "ops/lowering/node_builder.h"

#include <algorithm>

namespace pumice::ops {

Dim NodeBuilder::keep(const Dim& extent) {
  return node_.kept.emplace_back(Dim::variable(variables_++, max(extent, 0)));
}

Dim NodeBuilder::reduce(const Dim& extent) {
  return node_.reduced.emplace_back(Dim::variable(variables_++, max(extent, 0)));
}

Index NodeBuilder::keep(const Shape& extents) { return loop_over(extents, {}); }
Index NodeBuilder::reduce(const Shape& extents) { return loop_over(extents, ir::iota(extents.size())); }

Index NodeBuilder::loop_over(const Shape& shape, const std::vector<int>& reduced_axes) {
  Index index;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    index.push_back(std::ranges::count(reduced_axes, axis) != 0 ? reduce(shape[axis]) : keep(shape[axis]));
  }
  return index;
}

Expr NodeBuilder::count(DataType type) const {
  return cast(Expr::size(element_count(extents_of(node_.reduced))), type);
}

Expr NodeBuilder::combine(Op combine, const Expr& term) {
  if (!node_.as<ir::Reduce>()) node_.primitive = ir::Reduce{};
  auto& reductions = node_.as<ir::Reduce>()->reductions;
  reductions.push_back({combine, term, combine == Op::kAdd && term.op() == Op::kMul && is_float(term.type())});
  return Expr::result(static_cast<int>(reductions.size()) - 1, term.type());
}

Expr NodeBuilder::contract(const Expr& lhs, const Expr& rhs, DataType operand_type) {
  const DataType type = lhs.type();
  if (byte_size(type) == 8) return sum(lhs * rhs);
  // Integer sums wrap around, so an int32 sum has the right low bits for the narrower and the unsigned types too.
  const DataType wide = is_float(type) ? type : DataType::kInt32;
  node_.primitive = ir::Contract{cast(lhs, wide), cast(rhs, wide), operand_type == DataType::kFloat16};
  return cast(Expr::result(0, wide), type);
}

void NodeBuilder::group_by(const ir::Contract::Groups& groups) {
  ir::Contract& contract = *node_.as<ir::Contract>();
  contract.condition = below(node_.kept[1], Dim::of(groups.rows));
  contract.groups = groups;
}

Expr NodeBuilder::scan(Op combine, const Expr& element) {
  node_.primitive = ir::Scan{combine, element};
  return Expr::result(0, element.type());
}

Expr NodeBuilder::sorted_by(const Expr& key) {
  node_.primitive = ir::Sort{key};
  return Expr::result(0, DataType::kInt32);
}

ir::Node NodeBuilder::finished(DataType type, const Index& position, const Expr& value) const {
  ir::Node node = node_;
  node.position = position;
  node.value = cast(value, evaluated_as(type));
  if (auto* reduce = node.as<ir::Reduce>()) {
    const auto in_position = [&](const Dim& variable) {
      return std::ranges::any_of(position, [&](const Dim& coordinate) { return coordinate.depends_on(variable); });
    };
    reduce->spreads = std::ranges::any_of(node.reduced, in_position);
  }
  return node;
}

Value NodeBuilder::store(DataType type, const Index& position, const Expr& value) {
  return store(type, extents_of(position), position, value);
}

Value NodeBuilder::store(DataType type, const Shape& shape, const Index& position, const Expr& value) {
  return op_.add(finished(type, position, value), type, shape);
}

Value NodeBuilder::update(const Value& state, const Index& position, const Expr& value) {
  ir::Node node = finished(state.type, position, value);
  node.updated = state.id;
  return op_.add(std::move(node), state.type, state.shape);
}

Value NodeBuilder::update_by_atomic_max(const Value& state, const Index& position, const Expr& value) {
  ir::Map& map = *node_.as<ir::Map>();
  map = {map.condition.value_or(ir::truth(true)), true};
  return update(state, position, value);
}

Value prefix_scan(Call& op, Op combine, DataType type, const Shape& shape, int axis, const Formula& element) {
  NodeBuilder node(op);
  const Index i = node.loop_over(shape, {axis});
  return node.store(type, i, node.scan(combine, element(i)));
}

}  // namespace pumice::ops
