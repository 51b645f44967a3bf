// Checks the rules that every pass relies on and must keep.
#pragma once

#include "ir/graph.h"

namespace pumice::ir {

// Throws an internal error that names the node and the broken rule.
// `after` names the pass that left the graph so, for the error.
void verify(const Graph& graph, std::string_view after);

}  // namespace pumice::ir
