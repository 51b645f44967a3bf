// Packs a quantised weight for the quad layout, and leaves it quantised.
#pragma once

#include <vector>

#include "passes/packed_layout.h"

namespace pumice::passes {

// Gives the product its ir::PackedCodes, if its weight has that form.
void pack_codes(ir::Graph& graph, ir::Node& product, std::vector<Tie>& ties);

}  // namespace pumice::passes
