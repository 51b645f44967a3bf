// The last pass: it keeps the number of shaders from growing with the number of pieces.
#pragma once

#include "ir/graph.h"

namespace pumice::passes {

// Turns into parameters the constant offsets in which many nodes of one form differ.
void share_shaders(ir::Graph& graph);

}  // namespace pumice::passes
