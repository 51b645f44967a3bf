// A subtile of a GEMM in registers, on matrix units of a known layout. It belongs to one subgroup.
//
// A lane takes whole chunks of a row of lhs as they lie in memory, and the weight is packed to match. Both then reach
// the matrix units by 16-byte loads and nothing else. fragment_order.h explains how, for any layout.
#include "kernels/gemm/grid.glsl"
#include "kernels/gemm/registers/packed_weights.glsl"
#include "kernels/gemm/registers/register_tiles.glsl"

// A K step is multiplied in slabs, each the least that is both whole chunks and whole instructions.
const int SLAB_CHUNKS = max(RIGHT_DEPTH / CHUNK, 1);
const int SLABS = LANE_CHUNKS / SLAB_CHUNKS;

// The strategy defines these, and before it includes this file the type Ready: a chunk of lhs as its matrix units take it.
Ready ready(uvec4 chunk);
Ready get(Place place, int rows_down);
void multiply_slab(uvec4 columns[FRAGMENTS_N][4], Ready rows[OWN_ROWS * SLAB_CHUNKS], int slab);
void multiply_shared(uvec4 columns[FRAGMENTS_N][4], int first_chunk);  // In its place, without TAKES_CHUNKS.

// Against bank conflicts. Where eight lanes read four chunks of each of two rows at once, an XOR swizzle makes odd rows
// swap each four chunks with the next four. Where they read eight rows, LHS_PITCH is padded instead.
int swizzled(Place place) {
  // Kept apart from the half of the buffer, which alternates, this is hoisted out of the main loop.
  const int within = place.row * LHS_PITCH + (LHS_PITCH % 8 == 0 ? place.chunk ^ (place.row & 1) * 4 : place.chunk);
  return place.half_of_buffer * BUFFER_CHUNKS + within;
}

Packed weights[FRAGMENTS_K][FRAGMENTS_N];
uvec4 rows[FRAGMENTS_K][OWN_ROWS * LANE_CHUNKS];  // Without SHARES_LHS.
Sums sums[FRAGMENTS_M][WIDTH * FRAGMENTS_N];

void clear_sums() {
  UNROLL for (int i = 0; i < WIDTH * FRAGMENTS_M * FRAGMENTS_N; ++i) sums[i % FRAGMENTS_M][i / FRAGMENTS_M] = no_sums();
}

void fetch_step(index_t iteration, int k) {
  const index_t step = FETCHED_STEP(iteration, k);
  UNROLL for (int j = 0; j < FRAGMENTS_N; ++j) {
    const index_t column = FETCHED_PANEL(j);
    weights[k][j] = fetch_packed(batch * PANELS + column, step);
  }
#if !SHARES_LHS
  rows[k] = fetch_own_rows(step);
#endif
}

Ready own_chunk(index_t iteration, int k, int row, int chunk) {
#if SHARES_LHS
  return get(place_in_step(iteration, k, RIGHT_N_LANE, RIGHT_K_LANE * LANE_CHUNKS + chunk), row * LHS_ROW_LANES);
#else
  return ready(rows[k][row * LANE_CHUNKS + chunk]);
#endif
}

void multiply_step(index_t iteration, int k, bool is_past_the_end) {
  uvec4 columns[FRAGMENTS_N][4];
  UNROLL for (int j = 0; j < FRAGMENTS_N; ++j) columns[j] = operands_of(weights[k][j]);
#if TAKES_CHUNKS
  if (is_past_the_end) {
    UNROLL for (int j = 0; j < 4 * FRAGMENTS_N; ++j) columns[j / 4][j % 4] = uvec4(0);
  }
  UNROLL for (int slab = 0; slab < SLABS; ++slab) {
    Ready own_rows[OWN_ROWS * SLAB_CHUNKS];
    UNROLL for (int i = 0; i < OWN_ROWS * SLAB_CHUNKS; ++i) {
      own_rows[i] = own_chunk(iteration, k, i / SLAB_CHUNKS, slab * SLAB_CHUNKS + i % SLAB_CHUNKS);
    }
    if (is_past_the_end) {
      UNROLL for (int i = 0; i < OWN_ROWS * SLAB_CHUNKS; ++i) own_rows[i] = ready(uvec4(0));
    }
    multiply_slab(columns, own_rows, slab);
  }
#else
  if (!is_past_the_end) multiply_shared(columns, swizzled(place_in_step(iteration, k, 0, 0)));
#endif
#if !SHARES_LHS
  if (!is_past_the_end) add_moments(rows[k]);
#endif
}

// The sums as plain floats. Drivers keep an array of cooperative matrices in registers only if it is indexed simply.
float elements[FRAGMENTS_M][WIDTH * FRAGMENTS_N][SUM_ELEMENTS];

void unpack_sums() {
  UNROLL for (int i = 0; i < WIDTH * FRAGMENTS_M * FRAGMENTS_N; ++i) {
    elements[i % FRAGMENTS_M][i / FRAGMENTS_M] = elements_of(sums[i % FRAGMENTS_M][i / FRAGMENTS_M]);
  }
}

// `row` and `column` count those that this lane has in the subtile.
float sum_at(int row, int column) {
  const int sum_row = sum_row_of(column);
  return elements[row / SUM_COLUMNS][sum_row / SUM_ROWS][sum_row % SUM_ROWS * SUM_COLUMNS + row % SUM_COLUMNS];
}

vec4 vector_of_sums(int number) {
  const int row = number / ROW_VECTORS, first = number % ROW_VECTORS * 4;
  return vec4(sum_at(row, first), sum_at(row, first + 1), sum_at(row, first + 2), sum_at(row, first + 3));
}
