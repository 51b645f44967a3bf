// The main loop of a GEMM whose operands pass through shared memory.
//
// It walks K one tile at a time, with register prefetching: while the subtiles multiply the K tile that is in shared
// memory, the next one is on its way from global memory into registers.
//
// The strategy that includes it has defined the types Lhs, Rhs and Sums, their zero NO_SUMS, and the functions
// subtile_index, load_lhs, load_rhs, multiply_add and store_sums.
Sums sums[FRAGMENTS_M][FRAGMENTS_N];

void multiply_k_tile() {
  UNROLL for (int k = 0; k < FRAGMENTS_K; ++k) {
    Rhs rhs[FRAGMENTS_N];
    UNROLL for (int j = 0; j < FRAGMENTS_N; ++j) rhs[j] = load_rhs(rhs_place(j, k));
    UNROLL for (int i = 0; i < FRAGMENTS_M; ++i) {
      const Lhs lhs = load_lhs(lhs_place(i, k));
      UNROLL for (int j = 0; j < FRAGMENTS_N; ++j) sums[i][j] = multiply_add(lhs, rhs[j], sums[i][j]);
    }
  }
}

void multiply(index_t first_k_tile, index_t end_k_tile) {
  UNROLL for (int i = 0; i < FRAGMENTS_M; ++i) {
    UNROLL for (int j = 0; j < FRAGMENTS_N; ++j) sums[i][j] = NO_SUMS;
  }
  if (first_k_tile >= end_k_tile) return;
  fetch_k_tile(first_k_tile);
  store_k_tile();
  barrier();
  // The last K tile is fetched twice. Behind a branch, the loads' addresses would be computed anew in every iteration.
  [[dont_unroll]] for (index_t k_tile = first_k_tile; k_tile < end_k_tile; ++k_tile) {
    if (TILES_K > SPLIT_K) fetch_k_tile(min(k_tile + 1, end_k_tile - 1));
    multiply_k_tile();
    barrier();
    if (TILES_K <= SPLIT_K) break;
    store_k_tile();
    barrier();
  }
}

#include "kernels/gemm/shared_memory/shared_memory_epilogue.glsl"
