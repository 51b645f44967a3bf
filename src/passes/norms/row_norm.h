// LayerNorm and RMSNorm as fusion leaves them, for the passes that move one into the products after it.
#pragma once

#include <optional>

#include "ir/graph.h"

namespace pumice::passes {

// Whether it takes sums along one loop, and then stores all along that.
bool is_row_norm(const ir::Node& node);

// The norm with its expressions over the loops of a flattened `product`, if that one's lhs is the norm's rows along K.
std::optional<ir::Node> over_loops_of(ir::Node norm, const ir::Node& product);

}  // namespace pumice::passes
