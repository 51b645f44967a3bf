// The loops of a node by name, and loops that are made only to ask a question of an index.
#pragma once

#include "ir/graph.h"

namespace pumice::ir {

// Of a Contract, from Phase::kFlattened on. A loop of one iteration is the constant 0.
struct GemmLoops {
  Dim batch, m, n, k;

  static GemmLoops of(const Node& node);
  void assign_to(Node& node) const;
  GemmLoops extents() const;
  // The extents, but of a grouped GEMM the entries that it visits and the rows that one usually has.
  static GemmLoops typical_extents(const Node& node);
  Index of_rhs() const { return {batch, n, k}; }
};

// Of an Attention.
struct AttentionLoops {
  Dim batch, query;
  Dim value_channel;  // Along a value, and so along the output.
  Dim key;
  Dim key_channel;  // Along a query and a key.

  static AttentionLoops of(const Node& node);
  AttentionLoops extents() const;
};

// Of a Transform.
struct TransformLoops {
  Dim tile;
  Dim row, column;                // Of a result.
  Dim source_row, source_column;  // Of an element.

  static TransformLoops of(const Node& node);
  void assign_to(Node& node) const;
};

// A constant counts as a loop of one iteration.
Dim extent_of(const Dim& loop);

// A variable that none of `loops` is.
Dim fresh_variable(const Index& loops, const Dim& extent);

// A loop as two, the inner over `width` neighbouring iterations. Their variables are clear of any node's own.
struct StripMined {
  StripMined(const Dim& strips, int64_t width);

  Dim inner;
  Dim index;  // In the original loop.
};

}  // namespace pumice::ir
