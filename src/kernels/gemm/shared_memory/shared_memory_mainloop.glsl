// The second half of a GEMM whose operands pass through shared memory: the main loop and the epilogue.
//
// It walks K one tile at a time, with register prefetching: while the subtiles multiply the K tile that is in shared
// memory, the next one is on its way from global memory into registers.
//
// The strategy that includes it has defined the types Lhs, Rhs and Sums, their zero NO_SUMS, and the functions
// subtile_index, load_lhs, load_rhs, multiply_add and store_sums.
uvec4 next_lhs[OWN_LHS];
uvec4 next_rhs[OWN_RHS];
Sums sums[FRAGMENTS_M][FRAGMENTS_N];

// The fragments of a tile are dealt out to its subtiles in turn.
int row_fragment(int i) { return i * SUBTILES_M + subtile_m; }
int column_fragment(int j) { return j * SUBTILES_N + subtile_n; }
int k_fragment(int k) { return k * SUBTILES_K + subtile_k; }

void fetch_k_tile(index_t k_tile) {
  next_lhs = fetch_lhs(tile_m, k_tile, thread_index());
  next_rhs = fetch_rhs(tile_n, k_tile, thread_index());
}

void store_k_tile() {
  FOR_OWN(LHS_LINES, LHS_WIDTH, put(line * LHS_PITCH + along, next_lhs[i]))
  FOR_OWN(RHS_LINES, RHS_WIDTH, put(RHS_START + line * RHS_PITCH + along, next_rhs[i]))
}

void multiply_k_tile() {
  UNROLL for (int k = 0; k < FRAGMENTS_K; ++k) {
    const int first_k = k_fragment(k) * FRAGMENT_K;
    Rhs rhs[FRAGMENTS_N];
    UNROLL for (int j = 0; j < FRAGMENTS_N; ++j) {
      const int column = column_fragment(j) * FRAGMENT_N;
      rhs[j] = load_rhs(place_of(RHS_START, RHS_PITCH, RHS_ALONG_K != 0, column, first_k));
    }
    UNROLL for (int i = 0; i < FRAGMENTS_M; ++i) {
      const int row = row_fragment(i) * FRAGMENT_M;
      const Lhs lhs = load_lhs(place_of(0, LHS_PITCH, LHS_ALONG_K != 0, row, first_k));
      UNROLL for (int j = 0; j < FRAGMENTS_N; ++j) sums[i][j] = multiply_add(lhs, rhs[j], sums[i][j]);
    }
  }
}

void multiply(index_t first_k_tile, index_t end_k_tile) {
  UNROLL for (int i = 0; i < FRAGMENTS_M; ++i) {
    UNROLL for (int j = 0; j < FRAGMENTS_N; ++j) sums[i][j] = NO_SUMS;
  }
  if (first_k_tile >= end_k_tile) return;
  fetch_k_tile(first_k_tile);
  store_k_tile();
  barrier();
  // The last K tile is fetched twice. Behind a branch, the loads' addresses would be computed anew in every iteration.
  [[dont_unroll]] for (index_t k_tile = first_k_tile; k_tile < end_k_tile; ++k_tile) {
    if (TILES_K > SPLIT_K) fetch_k_tile(min(k_tile + 1, end_k_tile - 1));
    multiply_k_tile();
    barrier();
    if (TILES_K <= SPLIT_K) break;
    store_k_tile();
    barrier();
  }
}

const int OUTPUT_VEC4S = OUTPUT_COMPONENTS / 4;
const int TILE_VECTORS = TILE_N / OUTPUT_COMPONENTS;

void finish_in_tile(int row, int vector, SumVec4 vec4s[OUTPUT_VEC4S]) {
  Sum sum[OUTPUT_COMPONENTS];
  UNROLL for (int c = 0; c < OUTPUT_COMPONENTS; ++c) sum[c] = vec4s[c / 4][c % 4];
  finish(tile_m * TILE_M + row, tile_n * TILE_VECTORS + vector, sum);
}

#if SPLIT_K > 1
int scratch_index(index_t group, int row, int vector) {
  return ((int(group) * TILE_M + row) * TILE_VECTORS + vector) * OUTPUT_VEC4S;
}

void finish_split_sums(int row, int vector) {
  SumVec4 vec4s[OUTPUT_VEC4S];
  UNROLL for (int q = 0; q < OUTPUT_VEC4S; ++q) {
    vec4s[q] = SumVec4(0);
    UNROLL for (int split = 0; split < SPLIT_K; ++split) {
      vec4s[q] += Scratch(SCRATCH).at[scratch_index(tile * SPLIT_K + split, row, vector) + q];
    }
  }
  finish_in_tile(row, vector, vec4s);
}
#endif

void finish_shared_sums(int band, int line, int vector) {
  SumVec4 vec4s[OUTPUT_VEC4S];
  UNROLL for (int q = 0; q < OUTPUT_VEC4S; ++q) {
    vec4s[q] = sums_from_bits(get(line * BAND_PITCH + vector * OUTPUT_VEC4S + q));
    UNROLL for (int layer = 1; layer < SUBTILES_K; ++layer) {
      vec4s[q] += sums_from_bits(get((layer * BAND_ROWS + line) * BAND_PITCH + vector * OUTPUT_VEC4S + q));
    }
#if SPLIT_K > 1
    Scratch(SCRATCH).at[scratch_index(group_index(), band * BAND_ROWS + line, vector) + q] = vec4s[q];
#endif
  }
  if (SPLIT_K == 1) finish_in_tile(band * BAND_ROWS + line, vector, vec4s);
}

// Which thread holds which sum of a fragment is unknown, so the sums pass through shared memory, one band of rows at
// a time. That also lets each thread store whole vectors.
void finish_band(int band) {
  UNROLL for (int i = 0; i < FRAGMENTS_M; ++i) {
    if (i != band) continue;  // Registers can be indexed only by constants.
    const int line = subtile_k * BAND_ROWS + subtile_m * FRAGMENT_M;
    UNROLL for (int j = 0; j < FRAGMENTS_N; ++j) {
      store_sums(sums[i][j], line * BAND_PITCH + column_fragment(j) * (FRAGMENT_N / 4));
    }
  }
  barrier();
  FOR_OWN(BAND_ROWS, TILE_VECTORS, finish_shared_sums(band, line, along))
  if (band + 1 < FRAGMENTS_M) barrier();
}

void main() {
  if (!find_own_work(subtile_index())) return;
  multiply(quotient(TILES_K * split, SPLIT_K), quotient(TILES_K * (split + 1), SPLIT_K));
  for (int band = 0; band < FRAGMENTS_M; ++band) finish_band(band);
#if SPLIT_K > 1
  if (!arrives_last(tile, SPLIT_K)) return;
  FOR_OWN(TILE_M, TILE_VECTORS, finish_split_sums(line, along))
#endif
}
