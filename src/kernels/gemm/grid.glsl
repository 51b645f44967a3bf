// What every GEMM shares: which tile of the result a workgroup computes, and which subtile of it a thread works on.
// strategy.h has a picture. A convolution is an implicit GEMM: it differs only in the code that fetches lhs.
#include "kernels/gemm/groups.glsl"

#pragma parameter int THREADS
#pragma parameter int FRAGMENTS_M, FRAGMENTS_N, FRAGMENTS_K  // In a subtile.
#pragma parameter int SUBTILES_M, SUBTILES_N, SUBTILES_K     // In a tile. More than one along K is sliced-K.
#pragma parameter int SPLIT_K                                // Workgroups that share a tile.
#pragma parameter bool INTEGER_SUMS
#pragma parameter size TILES_M, TILES_N, TILES_K
#pragma parameter int TILE_ROWS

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

index_t tile, tile_m, tile_n, split;
int subtile_m, subtile_n, subtile_k;

// Tiles are taken row by row. If a row is long, the workgroups that run together would then need all of rhs, which the
// cache cannot hold. So they go down a band of rows first, as with CUTLASS's threadblock swizzle.
void place_tile(index_t number) {
  const int MOST_IN_ROW = 24, BAND_TILES = 12;
  tile_n = modulo(number, TILES_N);
  tile_m = quotient(number, TILES_N);
  if (TILES_N <= MOST_IN_ROW || TILES_M == 1) return;
  const index_t first_row = quotient(tile_m, BAND_TILES) * BAND_TILES, within = number - first_row * TILES_N;
  const index_t rows = min(index_t(TILES_M) - first_row, index_t(BAND_TILES));
  tile_n = quotient(within, rows);
  tile_m = first_row + within - tile_n * rows;
}

// Sets the above. False for a workgroup that has none.
bool find_own_work(uint subtile) {
  tile = quotient(group_index(), SPLIT_K);
  split = modulo(group_index(), SPLIT_K);
  place_tile(modulo(tile, TILES_N * TILES_M));
  subtile_n = int(subtile % SUBTILES_N);
  subtile_m = int(subtile / SUBTILES_N % SUBTILES_M);
  subtile_k = int(subtile / (SUBTILES_N * SUBTILES_M) % SUBTILES_K);
  return find_own_entry(quotient(tile, TILES_N * TILES_M), tile_m * TILE_ROWS);
}

#if SPLIT_K > 1
POINTER(Scratch, coherent, SumVec4, 16)
#endif
