// fp16 GEMM in registers, on matrix units with the MMA layout. A K step is 32 halves, which takes two instructions.
#define Ready uvec4
#include "kernels/gemm/registers/mma_subtile.glsl"

Ready ready(uvec4 chunk) { return chunk; }

void put(Place place, Ready chunk) { tiles[swizzled(place)] = chunk; }
Ready get(Place place, int rows_down) { return tiles[swizzled(place) + rows_down * LHS_WIDTH]; }

void multiply_fragments(uvec4 columns[FRAGMENTS_N][4], Ready rows[2 * FRAGMENTS_M]) {
  UNROLL for (int h = 0; h < 2; ++h) {
    Left left[2 * FRAGMENTS_N];
    UNROLL for (int j = 0; j < 2 * FRAGMENTS_N; ++j) left[j] = left_of(columns[j / 2][j % 2 * 2 + h]);
    UNROLL for (int i = 0; i < FRAGMENTS_M; ++i) {
      const uvec4 upper = rows[2 * i], lower = rows[2 * i + 1];
      const Right right = right_of(h == 0 ? uvec4(upper.xy, lower.xy) : uvec4(upper.zw, lower.zw));
      UNROLL for (int j = 0; j < 2 * FRAGMENTS_N; ++j) multiply_add(left[j], right, sums[i][j]);
    }
  }
}

#include "kernels/gemm/registers/register_mainloop.glsl"
