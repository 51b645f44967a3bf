// A workgroup reduces a row, so a few long rows would leave most of a GPU idle. They are cut into parts, which are
// reduced side by side and then combined, always in the same order.
#pragma once

#include "ops/call.h"

namespace pumice::ops {

// Whether `node` is such a Reduce. The answer is guarded.
bool has_long_rows(Call& op, const ir::Node& node);
// Adds nodes that compute what `node` would.
Value reduce_in_parts(Call& op, const ir::Node& node, DataType type, const Shape& shape);

}  // namespace pumice::ops
