// fp16 GEMM in registers, on matrix units of any known layout. A K step is 32 halves.
#define Ready uvec4
#include "kernels/gemm/registers/mma_subtile.glsl"

Ready ready(uvec4 chunk) { return chunk; }

void put(Place place, Ready chunk) { tiles[swizzled(place)] = chunk; }
Ready get(Place place, int rows_down) { return tiles[swizzled(place) + rows_down * LHS_PITCH]; }

#if TAKES_CHUNKS
void multiply_slab(uvec4 columns[FRAGMENTS_N][4], Ready rows[OWN_ROWS * SLAB_CHUNKS], int slab) {
  const int SLAB_DEPTH = DEPTH / SLABS, ROW_WORDS = RIGHT_DEPTH / 2;
  UNROLL for (int h = 0; h < SLAB_DEPTH; ++h) {
    Left left[WIDTH * FRAGMENTS_N];
    UNROLL for (int j = 0; j < WIDTH * FRAGMENTS_N; ++j) {
      left[j] = left_at(columns[j / WIDTH], j % WIDTH * DEPTH + slab * SLAB_DEPTH + h);
    }
    UNROLL for (int i = 0; i < FRAGMENTS_M; ++i) {
      uint words[RIGHT_WORDS];
      UNROLL for (int w = 0; w < RIGHT_WORDS; ++w) {
        words[w] = WORD_OF(rows, ((i * RIGHT_COLUMNS + w / ROW_WORDS) * SLAB_DEPTH + h) * ROW_WORDS + w % ROW_WORDS);
      }
      const Right right = right_of(words);
      UNROLL for (int j = 0; j < WIDTH * FRAGMENTS_N; ++j) multiply_add(left[j], right, sums[i][j]);
    }
  }
}
#else
void multiply_shared(uvec4 columns[FRAGMENTS_N][4], int first_chunk) {
  UNROLL for (int h = 0; h < DEPTH; ++h) {
    Left left[WIDTH * FRAGMENTS_N];
    UNROLL for (int j = 0; j < WIDTH * FRAGMENTS_N; ++j) left[j] = left_at(columns[j / WIDTH], j % WIDTH * DEPTH + h);
    UNROLL for (int i = 0; i < FRAGMENTS_M; ++i) {
      Right right;
      LOAD_RIGHT(right, tiles, first_chunk + i * MMA_N * LHS_PITCH + h * (MMA_K / CHUNK), LHS_PITCH, true)
      UNROLL for (int j = 0; j < WIDTH * FRAGMENTS_N; ++j) multiply_add(left[j], right, sums[i][j]);
    }
  }
}
#endif

#include "kernels/gemm/registers/register_mainloop.glsl"
