// The sum of each row of lhs, and of its squares, for a norm that is folded into a GEMM in registers. The thread that
// fetches a chunk adds it up, so the lanes that fetch a K step have between them the sums of a part of a row.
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

void share_moments() {
#if SHARES_LHS
  UNROLL for (int i = 0; i < FETCHED; ++i) FOR_LANE_BITS(3, moments[i] += subgroupShuffleXor(moments[i], bit))
  FOR_OWN(TILE_M, LHS_WIDTH, if (along % STEP_CHUNKS == 0) row_parts[along / STEP_CHUNKS][line] = moments[i])
#else
  UNROLL for (int row = 0; row < OWN_ROWS; ++row) {
    vec2 total = vec2(0.0);
    UNROLL for (int i = 0; i < LANE_CHUNKS; ++i) total += moments[row * LANE_CHUNKS + i];
    FOR_LANE_BITS(K_LANE_MASK, total += shuffle_xor(total, bit))
    if (lhs_k_lane == 0 && subtile_n == 0) {
      row_parts[subtile_k][(subtile_m * OWN_ROWS + row) * LHS_ROW_LANES + lhs_row_lane] = total;
    }
  }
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
