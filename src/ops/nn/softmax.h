// The log-softmax, for the loss that is built on it.
#pragma once

#include <functional>

#include "ops/lowering/node_builder.h"

namespace pumice::ops {

// Adds to `node` the reductions over the row whose element is `x`. Returns a function that maps any element of that
// row to its log-softmax.
std::function<Expr(const Expr&)> log_softmax(NodeBuilder& node, const Expr& x);

}  // namespace pumice::ops
