// The C++ side of groups.glsl, with which every GEMM and GEMV finds its entry of the batch.
#pragma once

#include "kernels/codegen/shader_writer.h"

namespace pumice::kernels::gemm {

// Defines its parameters, and fills its holes.
Holes write_groups(ShaderWriter& shader);

}  // namespace pumice::kernels::gemm
