// Estimates of how an index moves with a variable. They guide layouts and loop orders, and look at no run's sizes: a
// free size counts as moderately large.
#pragma once

#include "ir/expr.h"
#include "ir/shape.h"

namespace pumice::ir {

// How far `offset` moves for a step of `variable`. Infinite if it does not move.
double typical_stride(const Dim& offset, const Dim& variable);

// How many steps of `variable` it takes to move `coordinate`: 1 for i % 8, and 8 for i / 8.
double typical_period(const Dim& coordinate, const Dim& variable);

// The last of `loops` that moves at all, or 0.
Dim innermost(const Index& loops);

// The more there are, the more memory the load covers.
int loops_that_move(const Expr& load);

}  // namespace pumice::ir
