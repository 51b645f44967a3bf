// Packs a quantised weight for its GEMM strategy, and leaves it quantised.
#pragma once

#include <vector>

#include "kernels/gemm/strategy.h"
#include "passes/weights/packed_layout.h"

namespace pumice::passes {

// Gives the GEMM its ir::PackedCodes, if its weight has that form and the strategy takes such weights.
void pack_codes(ir::Graph& graph, ir::Node& gemm, const kernels::gemm::Strategy& strategy, std::vector<Tie>& ties);

}  // namespace pumice::passes
