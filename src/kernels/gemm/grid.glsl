// What every GEMM shares: which tile of the result a workgroup computes, and which subtile of it a thread works on.
// strategy.h has a picture. A convolution is an implicit GEMM: it differs only in the code that fetches lhs.
#pragma parameter int THREADS
#pragma parameter int FRAGMENTS_M, FRAGMENTS_N, FRAGMENTS_K  // In a subtile.
#pragma parameter int SUBTILES_M, SUBTILES_N, SUBTILES_K     // In a tile. More than one along K is sliced-K.
#pragma parameter int SPLIT_K                                // Workgroups that share a tile.
#pragma parameter bool INTEGER_SUMS
#pragma parameter size BATCH, TILES_M, TILES_N, TILES_K

#if SPLIT_K > 1
#include "kernels/codegen/scratch.glsl"
#endif

layout(local_size_x = THREADS) in;

#if INTEGER_SUMS
#define Sum int
#define SumVec4 ivec4
#define sums_from_bits ivec4
#else
#define Sum float
#define SumVec4 vec4
#define sums_from_bits uintBitsToFloat
#endif

index_t tile, batch, tile_m, tile_n, split;
int subtile_m, subtile_n, subtile_k;

// Sets the above. False for a workgroup that is past the end of the grid.
bool find_own_work(uint subtile) {
  tile = quotient(group_index(), SPLIT_K);
  split = modulo(group_index(), SPLIT_K);
  tile_n = modulo(tile, TILES_N);
  tile_m = modulo(quotient(tile, TILES_N), TILES_M);
  batch = quotient(tile, TILES_N * TILES_M);
  subtile_n = int(subtile % SUBTILES_N);
  subtile_m = int(subtile / SUBTILES_N % SUBTILES_M);
  subtile_k = int(subtile / (SUBTILES_N * SUBTILES_M) % SUBTILES_K);
  return batch < BATCH;
}

#if SPLIT_K > 1
POINTER(Scratch, coherent, SumVec4, 16)
#endif
