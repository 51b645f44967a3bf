// Makes copies of a GEMM's weight in the order that its strategy wants.
#pragma once

#include <cstdint>
#include <functional>

#include "ir/graph.h"
#include "kernels/gemm/packed_layout.h"

namespace pumice::passes {

// Adds a folded tensor that holds `value`, which is over the GEMM's batch, N and K, and returns the load that stands
// for it. Past the ends of N and K the tensor holds zeros, along K at least up to a multiple of `k_multiple`.
ir::Expr pack(ir::Graph& graph, const ir::Node& gemm, const kernels::gemm::PackedLayout& layout, const ir::Expr& value,
              ir::DataType storage, int64_t k_multiple = 1);

// A constant whose elements can be read from its packed copy instead, as those of a tied embedding are.
struct Tie {
  ir::TensorId source = -1;
  std::function<ir::Expr(const ir::Dim& offset)> element;
};

}  // namespace pumice::passes
