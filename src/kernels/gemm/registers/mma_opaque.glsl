// fp16 GEMM in registers, on matrix units of unknown layout. A K step is 32 halves.
//
// Only `coopMatLoad` and `coopMatStore` know where an element belongs. So lanes fetch 16 bytes at a time as in mma.glsl,
// and pass them through a part of shared memory that belongs to their subgroup, which needs no barrier among the
// workgroup. The sums leave the same way.
#include "kernels/gemm/grid.glsl"
#include "kernels/gemm/registers/fragments.glsl"

#pragma parameter int WIDTH, DEPTH    // Of a fragment, in matrices.
#pragma parameter int STAGING_CHUNKS  // In each subgroup's part, during the main loop.

const int MATRIX_N = PANEL / WIDTH, MATRIX_K = STEP_CHUNKS * CHUNK / DEPTH;
#define Lhs coopmat<float16_t, gl_ScopeSubgroup, FRAGMENT_M, MATRIX_K, gl_MatrixUseA>
#define Rhs coopmat<float16_t, gl_ScopeSubgroup, MATRIX_K, MATRIX_N, gl_MatrixUseB>
#define Sums coopmat<float, gl_ScopeSubgroup, FRAGMENT_M, MATRIX_N, gl_MatrixUseAccumulator>
#define ROW_MAJOR gl_CooperativeMatrixLayoutRowMajor
#define COLUMN_MAJOR gl_CooperativeMatrixLayoutColumnMajor

#define K_LANE_MASK (K_LANES - 1)
#define lhs_k_lane (own_lane & K_LANE_MASK)
// Eight neighbouring lanes have two rows. Four rows apart, those fall in different banks of shared memory.
#if LANES == 32
#define lhs_row_lane (own_lane >> 3 | own_lane & 4)
#else
#define lhs_row_lane int(uint(own_lane) / K_LANES)
#endif
#define column_lane (own_lane & PANEL / LANE_COLUMNS - 1)
#define row_lane int(uint(own_lane) / (PANEL / LANE_COLUMNS))
#define shuffle_xor subgroupShuffleXor
#include "kernels/gemm/registers/register_tiles.glsl"
#include "kernels/gemm/registers/weight_columns.glsl"

const int MATRIX_CHUNKS = MATRIX_K / CHUNK;  // Along K.

// A subgroup's part holds the columns of a panel, one matrix deep. Without SHARES_LHS, a K step of its rows follows.
// The pitches are odd, against bank conflicts.
const int COLUMN_PITCH = MATRIX_CHUNKS | 1, SUM_PITCH = PANEL / 4 | 1;
const int ROW_PITCH = SHARES_LHS != 0 ? LHS_PITCH : STEP_CHUNKS | 1;
#define own_columns (2 * BUFFER_CHUNKS + int(own_subgroup) * STAGING_CHUNKS)
#define own_rows (own_columns + PANEL * COLUMN_PITCH)

Packed weights[FRAGMENTS_K][FRAGMENTS_N];
uvec4 rows[FRAGMENTS_K][FETCHED];  // Without SHARES_LHS.
Rhs columns[DEPTH][WIDTH * FRAGMENTS_N];
Sums sums[FRAGMENTS_M][WIDTH * FRAGMENTS_N];

int chunk_at(Place place) { return place.half_of_buffer * BUFFER_CHUNKS + place.row * LHS_PITCH + place.chunk; }
uvec4 ready(uvec4 chunk) { return chunk; }
void put(Place place, uvec4 chunk) { tiles[chunk_at(place)] = chunk; }

void clear_sums() {
  UNROLL for (int i = 0; i < WIDTH * FRAGMENTS_M * FRAGMENTS_N; ++i) sums[i % FRAGMENTS_M][i / FRAGMENTS_M] = Sums(0.0);
}

void fetch_step(index_t iteration, int k) {
  const index_t step = FETCHED_STEP(iteration, k);
  UNROLL for (int j = 0; j < FRAGMENTS_N; ++j) weights[k][j] = fetch_packed(FETCHED_PANEL(j), step);
#if !SHARES_LHS
  rows[k] = fetch_own_rows(step);
#endif
}

// The right operands of the subtile's panel `j`, for matrix `h` along step `k`.
void load_columns(int k, int h, int j) {
  sync_lanes();
  UNROLL for (int c = 0; c < MATRIX_CHUNKS; ++c) {
    tiles[own_columns + own_lane * COLUMN_PITCH + c] = chunk_of(weights[k][j], h * MATRIX_CHUNKS + c);
  }
  sync_lanes();
  UNROLL for (int w = 0; w < WIDTH; ++w) {
    coopMatLoad(columns[h][j * WIDTH + w], tiles, own_columns + w * MATRIX_N * COLUMN_PITCH, COLUMN_PITCH, COLUMN_MAJOR);
  }
}

// Multiplies them with the rows that start at that chunk of shared memory.
void multiply_columns(int h, int first_row) {
  UNROLL for (int i = 0; i < FRAGMENTS_M; ++i) {
    Lhs lhs;
    coopMatLoad(lhs, tiles, first_row + i * FRAGMENT_M * ROW_PITCH + h * MATRIX_CHUNKS, ROW_PITCH, ROW_MAJOR);
    UNROLL for (int j = 0; j < WIDTH * FRAGMENTS_N; ++j) sums[i][j] = coopMatMulAdd(lhs, columns[h][j], sums[i][j]);
  }
}

void load_depth(int k, int h) { REPEAT(j, FRAGMENTS_N, load_columns(k, h, j)) }

void multiply_step(index_t iteration, int k, bool is_past_the_end) {
#if SHARES_LHS
  const int first_row = chunk_at(place_in_step(iteration, k, 0, 0));
#else
  const int first_row = own_rows;
  sync_lanes();
  UNROLL for (int i = 0; i < FETCHED; ++i) {
    tiles[own_rows + (i * LHS_ROW_LANES + lhs_row_lane) * ROW_PITCH + lhs_k_lane] = rows[k][i];
  }
  if (!is_past_the_end) add_moments(rows[k]);
#endif
  // Loading all of a step's columns first exposes the latency of shared memory only once, but takes more registers. That
  // pays in a workgroup so large that it has a compute unit to itself anyway.
#if SUBTILES_N >= 8
  REPEAT(h, DEPTH, load_depth(k, h))
  REPEAT(h, DEPTH, if (!is_past_the_end) multiply_columns(h, first_row))
#else
  REPEAT(h, DEPTH, load_depth(k, h); if (!is_past_the_end) multiply_columns(h, first_row))
#endif
}

vec4 vectors[VECTORS];

// It passes through shared memory, from that chunk on.
void unpack_fragment(int i, int j, int first) {
  const int GROUPS = FRAGMENT_M / ROW_LANES;
  sync_lanes();
  UNROLL for (int w = 0; w < WIDTH; ++w) {
    coopMatStore(sums[i][j * WIDTH + w], tiles, first + w * (MATRIX_N / 4), SUM_PITCH, ROW_MAJOR);
  }
  sync_lanes();
  UNROLL for (int group = 0; group < GROUPS; ++group) {
    const int place = first + (group * ROW_LANES + row_lane) * SUM_PITCH + column_lane;
    vectors[(i * GROUPS + group) * ROW_VECTORS + j] = uintBitsToFloat(tiles[place]);
  }
}

void unpack_fragments(int i, int first) { REPEAT(j, FRAGMENTS_N, unpack_fragment(i, j, first)) }

void unpack_sums() {
  // The sums take the place of a shared lhs, once every subgroup has read that.
  const int first = SHARES_LHS != 0 ? int(own_subgroup) * FRAGMENT_M * SUM_PITCH : own_columns;
  if (SHARES_LHS != 0) barrier();
  REPEAT(i, FRAGMENTS_M, unpack_fragments(i, first))
  if (SHARES_LHS == 0 && SUBTILES_K > 1) barrier();  // The slices will write over all subgroups' parts.
}

vec4 vector_of_sums(int number) { return vectors[number]; }

#define FOR_STEPS(k, body) do { REPEAT(k, FRAGMENTS_K, body) } while (false);
#include "kernels/gemm/registers/register_mainloop.glsl"
