// Whether a node's indices fit in 32 bits.
#pragma once

#include "kernels/kernel.h"

namespace pumice::kernels {

// Whether every index into such a tensor does.
bool has_narrow_indices(ir::DataType storage, int64_t bytes);

// By interval arithmetic on the node's own indices, so a tensor that fusion removed counts only if its positions are
// still computed. An index that comes from data, unchecked, is taken to lie within `longest_axis`.
IndexWidth index_width(const ir::Graph& graph, const ir::Node& node, ir::Evaluator& sizes, int64_t longest_axis);

}  // namespace pumice::kernels
