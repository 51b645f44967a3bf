// GEMM kernels take int8s four at a time, as DP4A and the matrix units do.
#pragma once

#include "ir/graph.h"

namespace pumice::passes {

// Makes a flattened Contract of int8s one of 32-bit words, with four neighbours along K in each.
void group_int8s(const ir::Graph& graph, ir::Node& gemm);

}  // namespace pumice::passes
