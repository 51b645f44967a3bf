// The start of a GEMM whose operands pass through shared memory: their layout there, and the code that fetches them.
// A strategy includes it, defines its fragments, and then includes shared_memory_mainloop.glsl.
#include "kernels/gemm/grid.glsl"

#pragma parameter int FRAGMENT_M, FRAGMENT_N, FRAGMENT_K
#pragma parameter int CHUNK                      // Elements in 16 bytes, which is what a thread fetches at a time.
#pragma parameter bool LHS_ALONG_K, RHS_ALONG_K  // Whether a chunk runs along K, rather than along M or N.
// The layout, in chunks. SharedLayout in shared_memory_gemm.cc explains it.
#pragma parameter int LHS_LINES, LHS_WIDTH
#pragma parameter int RHS_LINES, RHS_WIDTH, RHS_START
#pragma parameter int LINES_PER_PAD
#pragma parameter int BAND_ROWS, BAND_PITCH
#pragma parameter int SHARED_CHUNKS

const int TILE_M = FRAGMENTS_M * SUBTILES_M * FRAGMENT_M;
const int TILE_N = FRAGMENTS_N * SUBTILES_N * FRAGMENT_N;
// From one line of a fragment to the next.
const int LHS_PITCH = LHS_WIDTH + 1 / LINES_PER_PAD;
const int RHS_PITCH = RHS_WIDTH + 1 / LINES_PER_PAD;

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

// The fragments of a tile are dealt out to its subtiles in turn.
int row_fragment(int i) { return i * SUBTILES_M + subtile_m; }
int column_fragment(int j) { return j * SUBTILES_N + subtile_n; }
int k_fragment(int k) { return k * SUBTILES_K + subtile_k; }

// The index in `tiles` of a fragment. `at` counts fragments of that `size`: across the lines, and then along them.
int place_of(int start, int width, ivec2 size, ivec2 at) {
  return (start + at.x * (size.x * width + size.x / LINES_PER_PAD)) * PIECES + at.y * (size.y * PIECES / CHUNK);
}

int lhs_place(int i, int k) {
  const ivec2 size = ivec2(FRAGMENT_M, FRAGMENT_K), at = ivec2(row_fragment(i), k_fragment(k));
  return LHS_ALONG_K != 0 ? place_of(0, LHS_WIDTH, size, at) : place_of(0, LHS_WIDTH, size.yx, at.yx);
}

int rhs_place(int j, int k) {
  const ivec2 size = ivec2(FRAGMENT_N, FRAGMENT_K), at = ivec2(column_fragment(j), k_fragment(k));
  return RHS_ALONG_K != 0 ? place_of(RHS_START, RHS_WIDTH, size, at) : place_of(RHS_START, RHS_WIDTH, size.yx, at.yx);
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

uvec4 next_lhs[OWN_LHS];
uvec4 next_rhs[OWN_RHS];

void fetch_k_tile(index_t k_tile) {
  next_lhs = fetch_lhs(tile_m, k_tile, thread_index());
  next_rhs = fetch_rhs(tile_n, k_tile, thread_index());
}

int padded(int chunk, int width) { return chunk + int(uint(chunk) / (LINES_PER_PAD * width)); }

// Of this thread's chunk `i`. In the first form all of them share one address register.
int own_place(int i, int width) {
  return THREADS % (LINES_PER_PAD * width) == 0 ? padded(i * THREADS, width) + padded(thread_index(), width)
                                                : padded(i * THREADS + thread_index(), width);
}

void store_k_tile() {
  FOR_OWN(LHS_LINES, LHS_WIDTH, put(own_place(i, LHS_WIDTH), next_lhs[i]))
  FOR_OWN(RHS_LINES, RHS_WIDTH, put(RHS_START + own_place(i, RHS_WIDTH), next_rhs[i]))
}
