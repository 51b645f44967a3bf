// How the lanes of a subgroup share one fragment of a GEMM in registers: a panel of columns, and one step along K.
#pragma once

#include "kernels/codegen/shader_writer.h"

namespace pumice::kernels::gemm {

struct Partition {
  static constexpr int kStepChunks = 4;     // In one K step of a row of lhs.
  static constexpr int kVectorColumns = 4;  // A lane stores its sums in vectors of so many neighbouring columns.

  // Defines the parameters of fragments.glsl.
  void define(ShaderWriter& shader) const;

  MatrixShape fragment;
  int lanes = 0;
  int instruction_k = 0;
  int emulation_bytes = 0;  // Of shared memory, if the matrix units are emulated.
  // Of lhs. The lanes that hold different chunks, and the neighbouring chunks that each has of a K step of a row.
  int lhs_lanes = 0;
  int lane_chunks = 0;
  int lhs_padding = 0;  // The chunks after each of its rows in shared memory, against bank conflicts.
  // Of the result. A lane has `row_run` neighbouring rows. `row_lanes` such runs lie one below the other, and then the
  // pattern repeats.
  int row_lanes = 0;
  int row_run = 0;
  int lane_columns = 0;
};

}  // namespace pumice::kernels::gemm
