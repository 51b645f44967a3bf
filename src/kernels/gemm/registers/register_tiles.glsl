// The first part of a GEMM whose packed weight goes straight from global memory to the matrix units' registers: how its
// tile is laid out, and the code that fetches lhs.
//
// The file that includes it has defined where a lane is in a fragment of lhs (lhs_row_lane, lhs_k_lane, K_LANE_MASK) and
// in one of the result (row_lane, column_lane).
#include "kernels/gemm/grid.glsl"
#include "kernels/gemm/registers/fragments.glsl"

#pragma parameter bool SHARES_LHS  // lhs passes through shared memory. Otherwise each subtile fetches its own rows.
#pragma parameter size K
#pragma parameter size ROW_BLOCKS  // Along M: the tiles if SHARES_LHS, and otherwise the subtiles.
#pragma parameter int OWN_VECTORS
#pragma parameter int LHS_PITCH, BUFFER_CHUNKS, SHARED_CHUNKS  // One array holds lhs, double-buffered, and then sums.

const int OWN_ROWS = FRAGMENTS_M * FRAGMENT_M / LHS_ROW_LANES;  // That a lane has of its subtile's lhs.

const int TILE_M = FRAGMENT_M * FRAGMENTS_M * SUBTILES_M;
const int TILE_STEPS = FRAGMENTS_K * SUBTILES_K;
const int LHS_WIDTH = STEP_CHUNKS * TILE_STEPS;  // In chunks.
const int FETCHED = SHARES_LHS != 0 ? (TILE_M * LHS_WIDTH + THREADS - 1) / THREADS : OWN_ROWS * LANE_CHUNKS;

shared uvec4 tiles[SHARED_CHUNKS];

// Of a chunk of lhs in shared memory.
struct Place {
  int half_of_buffer, row, chunk;
};

// This thread's chunks. The indices count tiles if SHARES_LHS, and otherwise subtiles and K steps.
uvec4[FETCHED] fetch_lhs(index_t row, index_t k, int thread) {
  uvec4 chunks[FETCHED];
  ${fetch_lhs}
  return chunks;
}

// K tiles are dealt out to the workgroups of split-K in turn, and the steps of a K tile to the slices of sliced-K.
index_t k_tile_of(index_t iteration) { return iteration * SPLIT_K + split; }
index_t step_of(index_t iteration, int k) { return k_tile_of(iteration) * TILE_STEPS + k * SUBTILES_K + subtile_k; }
const bool WHOLE_ITERATIONS = K_STEPS % (TILE_STEPS * SPLIT_K) == 0;

// A fetch past the end of K repeats the last step. Behind a branch, its address would be computed anew every time.
#define FETCHED_STEP(iteration, k) (WHOLE_ITERATIONS ? step_of(iteration, k) : min(step_of(iteration, k), K_STEPS - 1))
#define FETCHED_PANEL(j) min((tile_n * SUBTILES_N + subtile_n) * FRAGMENTS_N + j, PANELS - 1)

// Without SHARES_LHS: a lane's chunks of one K step of its subtile's rows.
uvec4[FETCHED] fetch_own_rows(index_t step) {
  return fetch_lhs(min(tile_m * SUBTILES_M + subtile_m, ROW_BLOCKS - 1), step, lhs_row_lane * K_LANES + lhs_k_lane);
}

// With it: where those rows are in shared memory.
Place place_in_step(index_t iteration, int k, int row, int chunk) {
  return Place(int(iteration & 1), subtile_m * FRAGMENTS_M * FRAGMENT_M + row,
               (k * SUBTILES_K + subtile_k) * STEP_CHUNKS + chunk);
}

// A thread's sums end as vectors of four columns, numbered row by row. With sliced-K, the vectors are dealt out to the
// slices in turn, and each slice adds up and stores its own.
const int ROW_VECTORS = FRAGMENTS_N * LANE_COLUMNS / 4;
const int ROW_GROUPS = FRAGMENTS_M * FRAGMENT_M / (ROW_LANES * ROW_RUN);
const int VECTORS = ROW_GROUPS * ROW_RUN * ROW_VECTORS;
vec4 own[OWN_VECTORS];
// The place of one of those vectors, within the tile. `column_of` counts vectors.
int row_of(int number) {
  const int group = min(number / (ROW_RUN * ROW_VECTORS), ROW_GROUPS - 1);
  return (subtile_m * ROW_GROUPS + group) * (ROW_LANES * ROW_RUN) + row_lane * ROW_RUN + number / ROW_VECTORS % ROW_RUN;
}
int column_of(int number) {
  const int RUN = LANE_COLUMNS / 4;
  return (subtile_n * FRAGMENTS_N + number % ROW_VECTORS / RUN) * (PANEL / 4) + column_lane * RUN + number % RUN;
}

#include "kernels/gemm/registers/row_sums.glsl"
