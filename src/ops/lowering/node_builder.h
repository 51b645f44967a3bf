// Builds a node that is more than a formula for each element: a reduction, a GEMM, a scan, a sort or a scatter.
//
// A node is a loop nest. A kept loop runs over the outputs, and a reduced loop over what is combined into one of them.
// A matrix product reads:
//
//   NodeBuilder node(op);
//   const Dim m = node.keep(size_m), n = node.keep(size_n), k = node.reduce(size_k);
//   return node.store(type, {m, n}, node.contract(a({m, k}), b({k, n}), type));
#pragma once

#include <vector>

#include "ops/lowering/call.h"

namespace pumice::ops {

class NodeBuilder {
 public:
  explicit NodeBuilder(Call& op) : op_(op) {}

  // Each adds loops inside the earlier ones of the same kind, and returns their variables.
  Dim keep(const Dim& extent);
  Index keep(const Shape& extents);
  Dim reduce(const Dim& extent);
  Index reduce(const Shape& extents);
  // A loop for each axis: reduced if it is among `reduced_axes`, and otherwise kept.
  Index loop_over(const Shape& shape, const std::vector<int>& reduced_axes);
  // The number of iterations of all the reduced loops together, as a number of `type`.
  Expr count(DataType type) const;

  // Each adds a reduction of `term` over the reduced loops, and returns its result. A term may use earlier results.
  Expr combine(Op combine, const Expr& term);
  Expr sum(const Expr& term) { return combine(Op::kAdd, term); }

  // The sum of lhs * rhs over the reduced loops, as a GEMM. 64-bit types have no GEMM kernel, and become a plain sum.
  Expr contract(const Expr& lhs, const Expr& rhs, DataType operand_type);
  // Makes that GEMM a grouped one. The kept loops must be its batch, M and N.
  void group_by(const ir::Contract::Groups& groups);
  // The inclusive prefix scan of `element` along the reduced loop.
  Expr scan(Op combine, const Expr& element);
  // A stable argsort along the reduced loop: at iteration i, the iteration whose `key` is the i-th smallest.
  Expr sorted_by(const Expr& key);
  // Makes the node a scatter: it stores only where `condition` holds, and its position may come from data.
  void only_if(const Expr& condition) { node_.primitive = ir::Map{condition}; }

  // Adds the node to the graph, storing `value` at `position` in a new tensor. It may be called again, for another
  // output of the same loops. Without `shape`, each coordinate must be a loop variable, or 0 for an axis of size 1.
  Value store(DataType type, const Index& position, const Expr& value);
  Value store(DataType type, const Shape& shape, const Index& position, const Expr& value);
  // The same, but storing into a state (see Call::state). Returns the state as it is after the update.
  Value update(const Value& state, const Index& position, const Expr& value);
  // An update by atomicMax, for a scatter of uint32s whose positions may collide.
  Value update_by_atomic_max(const Value& state, const Index& position, const Expr& value);

 private:
  ir::Node finished(DataType type, const Index& position, const Expr& value) const;

  Call& op_;
  ir::Node node_;
  int variables_ = 0;
};

// The inclusive prefix scan of `element` along `axis`, as a tensor of `shape`. `combine` is kAdd, kMul, kMin or kMax.
Value prefix_scan(Call& op, Op combine, DataType type, const Shape& shape, int axis, const Formula& element);

// The axes first, first + 1, ..., rank - 1.
inline std::vector<int> axes_from(int first, int rank) { return ir::slice(ir::iota(rank), first); }

}  // namespace pumice::ops
