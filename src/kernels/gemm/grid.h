// The C++ side of grid.glsl, which every strategy's shader starts with.
#pragma once

#include <array>

#include "kernels/codegen/operand.h"
#include "kernels/gemm/strategy.h"

namespace pumice::kernels::gemm {

// The node's loops, cut into tiles.
struct Axes {
  Axis batch, m, n, k;

  std::array<Axis, 3> of_result() const { return {batch, m, n}; }
};

// Defines the parameters of grid.glsl.
Axes define_grid(ShaderWriter& shader, const Strategy& strategy, const GemmVariant& variant);

// The shared memory that grid.glsl takes.
int grid_shared_bytes(const GemmVariant& variant);

}  // namespace pumice::kernels::gemm
