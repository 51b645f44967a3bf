// The first half of a GEMM whose packed weight goes straight from global memory to the matrix units' registers, which
// needs the MMA layout. The idea is Marlin's (Frantar et al., 2024): permute the weight ahead of time into the order in
// which threads hold it. A strategy includes this, defines how it multiplies, and then includes register_mainloop.glsl.
//
// A product does not care in which order K is taken, nor which register holds which column. So a thread takes 16 bytes
// of a row of lhs as they lie in memory, and the weight is packed to match. Both then reach the matrix units by 16-byte
// loads and nothing else. The weight is the instruction's *left* operand, which leaves each thread with four
// neighbouring columns of the result, ready to store.
//
// A subtile belongs to 32 threads. A fragment is 16 rows by 32 columns, and one K step deep: 64 bytes of a row.
#include "kernels/gemm/grid.glsl"
#include "kernels/codegen/mma.glsl"
#include "kernels/gemm/packed_weights.glsl"

#pragma parameter bool SHARES_LHS   // lhs passes through shared memory. Otherwise each subtile fetches its own rows.
#pragma parameter int OWN_VECTORS   // Of four sums, that a thread stores.
#pragma parameter size K
// The layout of shared memory, in chunks of 16 bytes. SharedLayout in register_gemm.h explains it.
#pragma parameter int BUFFER_CHUNKS, EXCHANGED_VECTORS, SHARED_CHUNKS

const int TILE_M = 16 * FRAGMENTS_M * SUBTILES_M;
const int TILE_STEPS = FRAGMENTS_K * SUBTILES_K;
const int LHS_WIDTH = 4 * TILE_STEPS;  // In chunks.
const int FETCHED = SHARES_LHS != 0 ? (BUFFER_CHUNKS + THREADS - 1) / THREADS : 2 * FRAGMENTS_M;

shared uvec4 tiles[SHARED_CHUNKS];

// Of a chunk of lhs in shared memory.
struct Place {
  int half_of_buffer, row, chunk;
};

// An XOR swizzle against bank conflicts. Eight threads read four chunks of each of two rows at once, so odd rows swap
// each four chunks with the next four.
int swizzled(Place place) {
  // Kept apart from the half of the buffer, which alternates, this is hoisted out of the main loop.
  const int within = place.row * LHS_WIDTH + (LHS_WIDTH % 8 == 0 ? place.chunk ^ (place.row & 1) * 4 : place.chunk);
  return place.half_of_buffer * BUFFER_CHUNKS + within;
}

// This thread's chunks. The indices count tiles if SHARES_LHS, and otherwise subtiles and K steps.
uvec4[FETCHED] fetch_lhs(index_t row, index_t k, int thread) {
  uvec4 chunks[FETCHED];
  ${fetch_lhs}
  return chunks;
}

Packed weights[FRAGMENTS_K][FRAGMENTS_N];
uvec4 rows[FRAGMENTS_K][2 * FRAGMENTS_M];  // Without SHARES_LHS: a chunk of every eighth row.
Sums sums[FRAGMENTS_M][2 * FRAGMENTS_N];

// A thread's sums end as vectors of four columns, numbered by (group of eight rows, row of a pair, fragment along N).
// With sliced-K, the vectors are dealt out to the slices in turn, and each slice adds up and stores its own.
const int VECTORS = 4 * FRAGMENTS_M * FRAGMENTS_N;

// The row of one of those vectors, within the tile.
int row_of(int number) {
  const int eighth = min(number / (2 * FRAGMENTS_N), 2 * FRAGMENTS_M - 1);
  return (subtile_m * 2 * FRAGMENTS_M + eighth) * 8 + in_quad * 2 + number / FRAGMENTS_N % 2;
}
