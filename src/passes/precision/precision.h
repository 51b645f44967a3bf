// `precision=fp16`: what a float32 model stores and multiplies in fp16.
//
// Arithmetic is always fp32, so only a store or an operand of the matrix units can lose anything. The passes here leave
// wide what analysis shows to be at risk. Kernels check the rest as it is narrowed, and what a run finds comes back as
// a Widening for the next program.
#pragma once

#include <map>
#include <string_view>

#include "ir/graph.h"
#include "passes/precision/uses.h"

namespace pumice::passes {

// The narrowings that runs have proved wrong, each with the reason.
using Widenings = std::map<ir::Narrowing, std::string_view>;

// Before fusion. Picks the products whose operands are rounded to fp16, and the tensors that may not be.
void plan_precision(ir::Graph& graph, const Uses& uses, const Widenings& widenings);

// After fusion. Stores in fp16 the activations that are left in memory, and may be.
void narrow_tensors(ir::Graph& graph, const Uses& uses, const Widenings& widenings);

// Adds to the graph's `kept_wide` the tensors that ended up stored in fp32.
void list_wide_tensors(ir::Graph& graph);

}  // namespace pumice::passes
