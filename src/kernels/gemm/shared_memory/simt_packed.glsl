// GEMM by packed fp16 multiply-adds, which many GPUs without matrix units make at twice the rate of fp32. Its
// fragments are those of simt_half.glsl, and its main loop follows shared_memory_mainloop.glsl.
//
// Each result has a pair of partial sums in halves, for the even and the odd places along K. Their error grows with
// their length, so after a few products they are added to a sum in fp32, and start again (blocked summation). Halves
// also lack the range of fp32. A workgroup that may have left it computes its tile again, by fp32 multiply-adds.
#include "kernels/gemm/shared_memory/simt.glsl"
#include "kernels/gemm/shared_memory/half_range.glsl"

#pragma parameter int K_TILES_PER_BLOCK

const int ROWS = 4 * FRAGMENTS_M, COLUMNS = 4 * FRAGMENTS_N;  // Of a thread.

Sums sums[FRAGMENTS_M][FRAGMENTS_N];
uint partial_sums[ROWS][COLUMNS];

#define FOR_EACH_SUM(body)                                          \
  UNROLL for (int row = 0; row < ROWS; ++row) {                     \
    UNROLL for (int column = 0; column < COLUMNS; ++column) body;   \
  }
#define SUM sums[row / 4][column / 4][row % 4][column % 4]
#define LHS_CHUNK(row, k) tiles[lhs_place(row / 4, k) + row % 4 * LHS_PITCH]
#define RHS_CHUNK(column, k) tiles[rhs_place(column / 4, k) + column % 4 * RHS_PITCH]

// Pairs are kept as words. NVIDIA's driver would take a f16vec2 apart at the end of each iteration.
uint multiply_add(uint a, uint b, uint sums) {
  return packFloat2x16(fma(unpackFloat2x16(a), unpackFloat2x16(b), unpackFloat2x16(sums)));
}

float total_of(uint sums) { return float(unpackFloat2x16(sums).x + unpackFloat2x16(sums).y); }

// A chunk is loaded into aligned registers, so two words that meet would come from one bank of the register file. Those
// of rhs are swapped while they are in shared memory, which is worth 8% on an H200.
void stage_k_tile() {
  note_peaks();
  UNROLL for (int i = 0; i < OWN_RHS; ++i) next_rhs[i] = next_rhs[i].yxwz;
  store_k_tile();
  barrier();
}

void multiply_k_tile() {
  UNROLL for (int k = 0; k < FRAGMENTS_K; ++k) {
    uvec4 rhs[COLUMNS];
    UNROLL for (int column = 0; column < COLUMNS; ++column) rhs[column] = RHS_CHUNK(column, k).yxwz;
    UNROLL for (int row = 0; row < ROWS; ++row) {
      const uvec4 lhs = LHS_CHUNK(row, k);
      UNROLL for (int pair = 0; pair < 4; ++pair) {
        UNROLL for (int column = 0; column < COLUMNS; ++column) {
          partial_sums[row][column] = multiply_add(lhs[pair], rhs[column][pair], partial_sums[row][column]);
        }
      }
    }
  }
}

void multiply_in_halves(index_t first_k_tile, index_t end_k_tile) {
  fetch_k_tile(first_k_tile);
  stage_k_tile();
  [[dont_unroll]] for (index_t block = first_k_tile; block < end_k_tile; block += K_TILES_PER_BLOCK) {
    FOR_EACH_SUM(partial_sums[row][column] = 0u)
    [[dont_unroll]] for (index_t k_tile = block; k_tile < min(block + K_TILES_PER_BLOCK, end_k_tile); ++k_tile) {
      if (TILES_K > SPLIT_K) fetch_k_tile(min(k_tile + 1, end_k_tile - 1));
      multiply_k_tile();
      barrier();
      if (TILES_K <= SPLIT_K) break;
      stage_k_tile();
    }
    FOR_EACH_SUM(SUM += total_of(partial_sums[row][column]))
  }
}

// Seldom run, so it is written to be short, and not to be fast.
void multiply_in_floats(index_t first_k_tile, index_t end_k_tile) {
  FOR_EACH_SUM(SUM = 0.0)
  [[dont_unroll]] for (index_t k_tile = first_k_tile; k_tile < end_k_tile; ++k_tile) {
    fetch_k_tile(k_tile);
    store_k_tile();
    barrier();
    [[dont_unroll]] for (int pair = 0; pair < 4 * FRAGMENTS_K; ++pair) {
      const int k = pair >> 2, word = pair & 3;
      vec2 lhs[ROWS], rhs[COLUMNS];
      UNROLL for (int i = 0; i < ROWS; ++i) lhs[i] = vec2(unpackFloat2x16(LHS_CHUNK(i, k)[word]));
      UNROLL for (int j = 0; j < COLUMNS; ++j) rhs[j] = vec2(unpackFloat2x16(RHS_CHUNK(j, k)[word]));
      FOR_EACH_SUM(SUM = fma(lhs[row].y, rhs[column].y, fma(lhs[row].x, rhs[column].x, SUM)))
    }
    barrier();
  }
}

void multiply(index_t first_k_tile, index_t end_k_tile) {
  FOR_EACH_SUM(SUM = 0.0)
  if (first_k_tile >= end_k_tile) return;
  start_range_check();
  multiply_in_halves(first_k_tile, end_k_tile);
  vec4 absolute = vec4(0.0);
  FOR_EACH_SUM(absolute[column % 4] += abs(SUM))
  if (!stayed_in_range(dot(absolute, vec4(1.0 / (ROWS * COLUMNS))))) multiply_in_floats(first_k_tile, end_k_tile);
}

#include "kernels/gemm/shared_memory/shared_memory_epilogue.glsl"
