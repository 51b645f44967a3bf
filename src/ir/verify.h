// Checks the rules that every pass relies on and must keep.
#pragma once

#include "ir/graph.h"

namespace pumice::ir {

// Throws an internal error that names the node and the broken rule.
void verify(const Graph& graph);

}  // namespace pumice::ir
