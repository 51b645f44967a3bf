// A subtile of a GEMM in registers, on matrix units with the MMA layout. The idea is Marlin's (Frantar et al., 2024):
// permute the weight ahead of time into the order in which threads hold it.
//
// A product does not care in which order K is taken, nor which register holds which column. So a thread takes 16 bytes
// of a row of lhs as they lie in memory, and the weight is packed to match. Both then reach the matrix units by 16-byte
// loads and nothing else. The weight is the instruction's *left* operand, which leaves each thread with four
// neighbouring columns of the result, ready to store.
//
// A subtile belongs to 32 threads. A fragment is 16 rows by 32 columns, and one K step deep: 64 bytes of a row.
#include "kernels/codegen/mma.glsl"

#define SUBTILE_INDEX (uint(thread_index()) / 32)
#define row_lane in_quad
#define column_lane quad
#include "kernels/gemm/registers/register_tiles.glsl"
#include "kernels/gemm/registers/packed_weights.glsl"

#pragma parameter int EXCHANGED_VECTORS  // That each thread hands to the other slices of sliced-K at a time.

// The strategy defines these, and before it includes this file the type Ready: a chunk of lhs as its matrix units take it.
Ready ready(uvec4 chunk);
Ready get(Place place, int rows_down);
void multiply_fragments(uvec4 columns[FRAGMENTS_N][4], Ready rows[2 * FRAGMENTS_M]);

// An XOR swizzle against bank conflicts. Eight threads read four chunks of each of two rows at once, so odd rows swap
// each four chunks with the next four.
int swizzled(Place place) {
  // Kept apart from the half of the buffer, which alternates, this is hoisted out of the main loop.
  const int within = place.row * LHS_WIDTH + (LHS_WIDTH % 8 == 0 ? place.chunk ^ (place.row & 1) * 4 : place.chunk);
  return place.half_of_buffer * BUFFER_CHUNKS + within;
}

Packed weights[FRAGMENTS_K][FRAGMENTS_N];
uvec4 rows[FRAGMENTS_K][2 * FRAGMENTS_M];  // Without SHARES_LHS: a chunk of every eighth row.
Sums sums[FRAGMENTS_M][2 * FRAGMENTS_N];

void clear_sums() {
  UNROLL for (int i = 0; i < 2 * FRAGMENTS_M * FRAGMENTS_N; ++i) sums[i % FRAGMENTS_M][i / FRAGMENTS_M] = NO_SUMS;
}

void fetch_step(index_t iteration, int k) {
  const index_t step = FETCHED_STEP(iteration, k);
  UNROLL for (int j = 0; j < FRAGMENTS_N; ++j) {
    const index_t column = FETCHED_PANEL(j);
    weights[k][j] = fetch_packed(batch * PANELS + column, step);
  }
#if !SHARES_LHS
  rows[k] = fetch_lhs(min(tile_m * SUBTILES_M + subtile_m, ROW_BLOCKS - 1), step, thread_index() & 31);
#endif
}

void multiply_step(index_t iteration, int k, bool is_past_the_end) {
  Ready own_rows[2 * FRAGMENTS_M];
#if SHARES_LHS
  const Place first = Place(int(iteration & 1), subtile_m * FRAGMENTS_M * 16 + quad,
                            (k * SUBTILES_K + subtile_k) * 4 + in_quad);
  UNROLL for (int i = 0; i < 2 * FRAGMENTS_M; ++i) own_rows[i] = get(first, 8 * i);
#else
  UNROLL for (int i = 0; i < 2 * FRAGMENTS_M; ++i) own_rows[i] = ready(rows[k][i]);
#endif
  uvec4 columns[FRAGMENTS_N][4];
  UNROLL for (int j = 0; j < FRAGMENTS_N; ++j) columns[j] = operands_of(weights[k][j]);
  if (is_past_the_end) {
    UNROLL for (int i = 0; i < 2 * FRAGMENTS_M; ++i) own_rows[i] = ready(uvec4(0));
    UNROLL for (int j = 0; j < 4 * FRAGMENTS_N; ++j) columns[j / 4][j % 4] = uvec4(0);
  }
  multiply_fragments(columns, own_rows);
#if !SHARES_LHS
  if (!is_past_the_end) add_moments(rows[k]);
#endif
}

// The sums as plain floats. Drivers keep an array of cooperative matrices in registers only if it is indexed simply.
float elements[FRAGMENTS_M][2 * FRAGMENTS_N][8];

void unpack_sums() {
  UNROLL for (int i = 0; i < 2 * FRAGMENTS_M * FRAGMENTS_N; ++i) {
    elements[i % FRAGMENTS_M][i / FRAGMENTS_M] = elements_of(sums[i % FRAGMENTS_M][i / FRAGMENTS_M]);
  }
}

vec4 vector_of_sums(int number) {
  const int j = number % FRAGMENTS_N * 2, eighth = number / (2 * FRAGMENTS_N);
  const int i = eighth / 2, first = eighth % 2 * 4 + number / FRAGMENTS_N % 2;
  return vec4(elements[i][j][first], elements[i][j][first + 2],
              elements[i][j + 1][first], elements[i][j + 1][first + 2]);
}

// Sliced-K: every slice writes its sums to shared memory, and adds up all slices' sums for its own vectors.
void add_k_slices() {
  const int LAYER = THREADS / SUBTILES_K;
  UNROLL for (int first = 0; first < VECTORS; first += EXCHANGED_VECTORS) {
    if (SHARES_LHS != 0 || first > 0) barrier();
    UNROLL for (int n = 0; n < min(EXCHANGED_VECTORS, VECTORS - first); ++n) {
      tiles[n * THREADS + thread_index()] = floatBitsToUint(vector_of_sums(first + n));
    }
    barrier();
    UNROLL for (int n = 0; n < min(EXCHANGED_VECTORS, VECTORS - first); n += SUBTILES_K) {
      const int start = min(n + subtile_k, EXCHANGED_VECTORS - 1) * THREADS + int(uint(thread_index()) % LAYER);
      vec4 total = uintBitsToFloat(tiles[start]);
      UNROLL for (int layer = 1; layer < SUBTILES_K; ++layer) total += uintBitsToFloat(tiles[start + layer * LAYER]);
      own[(first + n) / SUBTILES_K] = total;
    }
  }
}

void gather_own_vectors() {
#if SUBTILES_K > 1
  add_k_slices();
#else
  UNROLL for (int n = 0; n < OWN_VECTORS; ++n) own[n] = vector_of_sums(n);
#endif
}
