// The sum of each row of lhs, and of its squares, for a norm that is folded into a GEMM in registers. The thread that
// fetches a chunk adds it up, so the STEP_CHUNKS neighbouring lanes that fetch a K step have the sums of a part of a row.
#pragma parameter bool SUMS_ROWS
#pragma parameter int ROW_PARTS

#if SUMS_ROWS
shared vec2 row_parts[ROW_PARTS][TILE_M];
vec2 moments[FETCHED];

void add_moments(uvec4 chunks[FETCHED]) {
  UNROLL for (int i = 0; i < FETCHED; ++i) {
    const vec4 low = unpack_halves(chunks[i].xy), high = unpack_halves(chunks[i].zw);
    // One long chain of multiply-adds would take a driver seconds to compile.
    moments[i] += vec2(dot(low + high, vec4(1.0)), dot(low, low) + dot(high, high));
  }
}

#define STARTS_STEP ((thread_index() & STEP_CHUNKS - 1) == 0)

void share_moments() {
  UNROLL for (int i = 0; i < FETCHED; ++i) {
    moments[i] += subgroupShuffleXor(moments[i], 1);
#if STEP_CHUNKS == 4
    moments[i] += subgroupShuffleXor(moments[i], 2);
#endif
#if !SHARES_LHS
    if (STARTS_STEP && subtile_n == 0) row_parts[subtile_k][(subtile_m * 2 * FRAGMENTS_M + i) * 8 + quad] = moments[i];
#endif
  }
#if SHARES_LHS
  FOR_OWN(TILE_M, LHS_WIDTH, if (STARTS_STEP) row_parts[along / STEP_CHUNKS][line] = moments[i])
#endif
}

vec2 moments_of(int row) {
  vec2 total = row_parts[0][row];
  UNROLL for (int part = 1; part < ROW_PARTS; ++part) total += row_parts[part][row];
  return total;
}
#else
void add_moments(uvec4 chunks[FETCHED]) {}
#endif
