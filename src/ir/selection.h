// Expressions that only pass on one of their inputs, as a view, a Concat, a Where or a maximum does. They round
// nothing.
#pragma once

#include <vector>

#include "ir/graph.h"

namespace pumice::ir {

// What `value` may be equal to, but for its sign: the parts below its choices, minima, maxima and changes of sign.
// A result of `node` is looked into if it is a minimum or a maximum.
std::vector<Expr> candidates_of(const Expr& value, const Node& node);

// Whether `value` is a literal that `type` holds exactly.
bool is_literal_of(DataType type, const Expr& value);

// Whether `value` can only be a half: one that is loaded from memory, or a literal.
bool is_always_half(const Expr& value, const Node& node, const Graph& graph);

}  // namespace pumice::ir
