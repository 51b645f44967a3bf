// The constants that are read other than as a GEMM's weight: embedding tables and depthwise filters.
#pragma once

#include <span>

#include "passes/weights/packed_layout.h"

namespace pumice::passes {

// Biases and the parameters of norms are not, and so keep their precision.
bool is_large(const ir::Tensor& table);
// Whether `precision=fp16` stores the constant in fp16.
bool may_narrow(const ir::Tensor& table);

// Makes `node` read each constant from a better copy, if there is one: the packed copy that it is tied to, one in fp16,
// or a filter with its axes in the order of the node's loops. Adds the copies as folded nodes.
void redirect_tables(ir::Graph& graph, ir::Node& node, std::span<const Tie> ties, bool half_precision);

}  // namespace pumice::passes
