// Writes a Reduce, a Contract, a Scan, a Sort or a scatter as the loop nest that it is. A matrix product reads:
//
//   NodeBuilder node(op);
//   const Dim i = node.keep(rows), j = node.keep(columns), k = node.reduce(depth);
//   return node.store(type, {i, j}, node.contract(a({i, k}), b({k, j}), type));
#pragma once

#include <vector>

#include "ops/call.h"

namespace pumice::ops {

class NodeBuilder {
 public:
  explicit NodeBuilder(Call& op) : op_(op) {}

  // New loops, inside the earlier ones of their kind.
  Dim keep(const Dim& extent);
  Index keep(const Shape& extents);
  Dim reduce(const Dim& extent);
  Index reduce(const Shape& extents);
  // A loop for each axis: reduced if it is among `reduced_axes`, and otherwise kept.
  Index loop_over(const Shape& shape, const std::vector<int>& reduced_axes);
  // The number of reduced points.
  Expr count(DataType type) const;

  // Each adds a step to a Reduce, and returns its result.
  Expr combine(Op combine, const Expr& term);
  Expr sum(const Expr& term) { return combine(Op::kAdd, term); }

  // A Contract, or a Reduce for the types that Contract lacks.
  Expr contract(const Expr& lhs, const Expr& rhs, DataType operand_type);
  Expr running(Op combine, const Expr& element);
  // The number of the reduced point that has this one's rank by `key`.
  Expr sorted_by(const Expr& key);
  void only_if(const Expr& condition) { node_.primitive = ir::Map{condition}; }

  // Finishes the node. Without `shape`, the position is made of loop variables, and zeros for axes of size 1.
  Value store(DataType type, const Index& position, const Expr& value);
  Value store(DataType type, const Shape& shape, const Index& position, const Expr& value);
  // Finishes it by storing into a state, and returns that as it then is.
  Value update(const Value& state, const Index& position, const Expr& value);
  // The same for a scatter of uint32s that may collide. The largest stays.
  Value update_to_largest(const Value& state, const Index& position, const Expr& value);

 private:
  ir::Node finished(DataType type, const Index& position, const Expr& value) const;

  Call& op_;
  ir::Node node_;
  int variables_ = 0;
};

}  // namespace pumice::ops
