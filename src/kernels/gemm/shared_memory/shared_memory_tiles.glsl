// The first half of a GEMM whose operands pass through shared memory: their layout there, and the code that fetches
// them. A strategy includes it, defines its fragments, and then includes shared_memory_mainloop.glsl.
#include "kernels/gemm/grid.glsl"

#pragma parameter int FRAGMENT_M, FRAGMENT_N, FRAGMENT_K
#pragma parameter int CHUNK                      // Elements in 16 bytes, which is what a thread fetches at a time.
#pragma parameter bool LHS_ALONG_K, RHS_ALONG_K  // Whether a chunk runs along K, rather than along M or N.
#pragma parameter int OUTPUT_COMPONENTS          // Sums that the epilogue takes at a time.
// The layout, in chunks. SharedLayout in shared_memory_gemm.cc explains it.
#pragma parameter int LHS_LINES, LHS_WIDTH, LHS_PITCH
#pragma parameter int RHS_LINES, RHS_WIDTH, RHS_PITCH, RHS_START
#pragma parameter int BAND_ROWS, BAND_PITCH
#pragma parameter int SHARED_CHUNKS

const int TILE_M = FRAGMENTS_M * SUBTILES_M * FRAGMENT_M;
const int TILE_N = FRAGMENTS_N * SUBTILES_N * FRAGMENT_N;

// A cooperative matrix must start at an element of the array, so a fragment of half a chunk needs smaller elements.
#if FRAGMENT_K % CHUNK == 0
const int PIECES = 1;
shared uvec4 tiles[SHARED_CHUNKS];
#define get(chunk) tiles[chunk]
#define put(chunk, bits) tiles[chunk] = bits
#else
const int PIECES = 2;
shared uvec2 tiles[2 * SHARED_CHUNKS];
#define get(chunk) uvec4(tiles[2 * (chunk)], tiles[2 * (chunk) + 1])
#define put(chunk, bits) tiles[2 * (chunk)] = bits.xy, tiles[2 * (chunk) + 1] = bits.zw
#endif

// The index in `tiles` of an operand's element.
int place_of(int start, int pitch, bool along_k, int across, int k) {
  return (start + (along_k ? across : k) * pitch) * PIECES + (along_k ? k : across) / (CHUNK / PIECES);
}

const int OWN_LHS = (LHS_LINES * LHS_WIDTH + THREADS - 1) / THREADS;
const int OWN_RHS = (RHS_LINES * RHS_WIDTH + THREADS - 1) / THREADS;

// This thread's chunks of a tile of each operand. The indices count tiles.
uvec4[OWN_LHS] fetch_lhs(index_t row, index_t k, int thread) {
  uvec4 chunks[OWN_LHS];
  ${fetch_lhs}
  return chunks;
}

uvec4[OWN_RHS] fetch_rhs(index_t column, index_t k, int thread) {
  uvec4 chunks[OWN_RHS];
  ${fetch_rhs}
  return chunks;
}

// The epilogue. `column` counts vectors.
void finish(index_t row, index_t column, Sum sum[OUTPUT_COMPONENTS]) {
  ${finish}
}
