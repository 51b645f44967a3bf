// GEMV with a weight of floats or halves. A step is one run of lhs.
#pragma parameter bool RHS_ALONG_K  // Whether a chunk is 8 halves of a column, and not 4 floats of a row.

const uint K_LANES = RHS_ALONG_K != 0 ? 4 : 1;
#include "kernels/gemm/gemv/gemv.glsl"

// The quad's weights at place `k` of the step.
vec4 weights_at(uvec4 chunks[4], int k) {
#if RHS_ALONG_K
  const vec4 low = unpack_halves(uvec2(chunks[0][k / 2], chunks[1][k / 2]));
  const vec4 high = unpack_halves(uvec2(chunks[2][k / 2], chunks[3][k / 2]));
  return k % 2 == 0 ? vec4(low.xz, high.xz) : vec4(low.yw, high.yw);
#else
  return uintBitsToFloat(chunks[k]);
#endif
}

void multiply_step(index_t quad, index_t step) {
  uvec4 chunks[4];
  ${fetch_rhs}
  UNROLL for (int row = 0; row < ROWS; ++row) {
    const float lhs[RUN] = fetch_lhs(row, step);
    UNROLL for (int k = 0; k < RUN; ++k) sums[row] = fma(vec4(lhs[k]), weights_at(chunks, k), sums[row]);
  }
}
