// Stream compaction: lists the indices that satisfy a condition, in order, by a prefix sum and a scatter.
//
// The length of the list depends on data, so the two functions belong in two pieces of an operator (see pieces.h).
#pragma once

#include <cstddef>
#include <functional>

#include "ops/lowering/call.h"

namespace pumice::ops {

struct SelectionCounts {
  Value prefix_sums;  // For each index, how many are selected up to and including it.
  Value total;
};
SelectionCounts count_selected(Call& op, const Dim& length, const std::function<Expr(const Dim&)>& is_selected);

// The selected indices. The inputs `first_input` and `first_input + 1` are the counts from an earlier piece.
Value selected_indices(Call& op, size_t first_input);

}  // namespace pumice::ops
