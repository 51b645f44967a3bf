// GEMM by fp32 multiply-adds, with register tiling, for any device.
#include "kernels/gemm/shared_memory/simt.glsl"

#define Lhs mat4
#define Rhs mat4

mat4 load_lines(int first, int pitch) {
  return mat4(uintBitsToFloat(tiles[first]), uintBitsToFloat(tiles[first + pitch]),
              uintBitsToFloat(tiles[first + 2 * pitch]), uintBitsToFloat(tiles[first + 3 * pitch]));
}

Lhs load_lhs(int first) {
  const mat4 lines = load_lines(first, LHS_PITCH);
  return LHS_ALONG_K != 0 ? lines : transpose(lines);
}

Rhs load_rhs(int first) {
  const mat4 lines = load_lines(first, RHS_PITCH);
  return RHS_ALONG_K != 0 ? transpose(lines) : lines;
}

Sums multiply_add(Lhs lhs, Rhs rhs, Sums sums) {
  UNROLL for (int k = 0; k < 4; ++k) {
    UNROLL for (int row = 0; row < 4; ++row) sums[row] = fma(vec4(lhs[row][k]), rhs[k], sums[row]);
  }
  return sums;
}

#include "kernels/gemm/shared_memory/shared_memory_mainloop.glsl"
