// Groups items by a number that the device computes, for a grouped GEMM: a mixture of experts groups its tokens by
// expert. An item's *row* is its place once all are in the order of their groups.
#pragma once

#include "ops/lowering/call.h"
#include "ops/lowering/node_builder.h"

namespace pumice::ops {

class Grouping {
 public:
  // `choices` is an int32 [tokens, k] of groups below `groups`, which differ within a token. Its elements are the
  // items.
  Grouping(Call& op, const Value& choices, const Dim& groups);

  // Its position in `choices`.
  Dim item_in(const Dim& row) const { return order_ ? Dim::of((*order_)({0, row})) : row; }

  // The loops of a GEMM in which each group has its own weight.
  struct Loops {
    Dim group, row, n, k;
    ir::Contract::Groups groups;
  };
  Loops add_loops(NodeBuilder& node, const Dim& n, const Dim& k) const;

 private:
  Value choices_;
  Dim groups_;
  Dim items_;
  // A single token's items are their own rows, so it needs none of these.
  std::optional<Value> order_;   // [1, row]: its item.
  std::optional<Value> starts_;  // [group + 1]: its first row.
  std::optional<Value> used_;    // [1, place]: the groups, with the empty ones last.
};

}  // namespace pumice::ops
