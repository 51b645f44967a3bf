// Packs a quantised weight for its GEMM strategy, and leaves it quantised.
#pragma once

#include <optional>

#include "kernels/gemm/strategy.h"
#include "passes/weights/packed_layout.h"

namespace pumice::passes {

// Gives the GEMM its ir::PackedCodes, if its weight has that form and the strategy takes such weights.
// Returns the tie of the table that the codes came from, if it has one.
std::optional<Tie> pack_codes(ir::Graph& graph, ir::Node& gemm, const kernels::gemm::Strategy& strategy);

}  // namespace pumice::passes
