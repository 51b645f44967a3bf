#include "ops/node_builder.h"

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
  auto& steps = node_.as<ir::Reduce>()->steps;
  steps.push_back({combine, term});
  return Expr::result(static_cast<int>(steps.size()) - 1, term.type());
}

Expr NodeBuilder::contract(const Expr& lhs, const Expr& rhs, DataType operand_type) {
  node_.primitive = ir::Contract{lhs, rhs, operand_type == DataType::kFloat16};
  return Expr::result(0, lhs.type());
}

Expr NodeBuilder::running_sum(const Expr& element) {
  node_.primitive = ir::Scan{element};
  return Expr::result(0, element.type());
}

Value NodeBuilder::store(DataType type, const Index& position, const Expr& value) {
  return store(type, extents_of(position), position, value);
}

Value NodeBuilder::store(DataType type, const Shape& shape, const Index& position, const Expr& value) {
  ir::Node node = node_;
  node.position = position;
  node.value = cast(value, evaluated_as(type));
  if (auto* reduce = node.as<ir::Reduce>()) {
    const auto in_position = [&](const Dim& variable) {
      return std::ranges::any_of(position, [&](const Dim& coordinate) { return coordinate.depends_on(variable); });
    };
    reduce->spreads = std::ranges::any_of(node.reduced, in_position);
  }
  return op_.add(std::move(node), type, shape);
}

}  // namespace pumice::ops
