// The second half of a GEMM in registers: the main loop, sliced-K, split-K and the epilogue.
//
// The loop is software-pipelined. Each of a subtile's FRAGMENTS_K steps is fetched again for the next iteration as soon
// as it has been multiplied, so many loads are always in flight. With SHARES_LHS, lhs is double-buffered.
//
// The strategy that includes it has defined the type Ready, which is a chunk of lhs as the matrix units take it, and
// the functions ready, put, get and multiply_fragments. If it defines MAY_LOSE_SUMS, it has recompute_lost_sums too.
#pragma parameter int UNROLL_FACTOR        // K iterations in the body of the main loop. 0: the last one is peeled off.
#pragma parameter text K_LOOP              // With 0, the attribute that unrolls the others, or does not.
#pragma parameter size ROW_BLOCKS           // Along M: the tiles if SHARES_LHS, and otherwise the subtiles.
#pragma parameter bool SUMS_ROWS           // The epilogue needs the sums of each row of lhs, and of its squares.
#pragma parameter int ROW_PARTS            // That those sums are made of.
#pragma parameter optional int MEAN_CHECK  // The range check that reports a row whose mean is too large.

#if SUMS_ROWS
// For a norm that is folded into the GEMM. The thread that fetches a chunk adds it up, so each quad has the sums of a
// part of a row.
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
  UNROLL for (int i = 0; i < FETCHED; ++i) {
    moments[i] += subgroupShuffleXor(moments[i], 1);
    moments[i] += subgroupShuffleXor(moments[i], 2);
#if !SHARES_LHS
    if (in_quad == 0 && subtile_n == 0) row_parts[subtile_k][(subtile_m * 2 * FRAGMENTS_M + i) * 8 + quad] = moments[i];
#endif
  }
#if SHARES_LHS
  FOR_OWN(TILE_M, LHS_WIDTH, if (in_quad == 0) row_parts[along / 4][line] = moments[i])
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

// K tiles are dealt out to the workgroups of split-K in turn, and the steps of a K tile to the slices of sliced-K.
index_t k_tile_of(index_t iteration) { return iteration * SPLIT_K + split; }
index_t step_of(index_t iteration, int k) { return k_tile_of(iteration) * TILE_STEPS + k * SUBTILES_K + subtile_k; }
const bool WHOLE_ITERATIONS = K_STEPS % (TILE_STEPS * SPLIT_K) == 0;

// A fetch past the end of K repeats the last step. Behind a branch, its address would be computed anew every time.
void fetch_step(index_t iteration, int k) {
  const index_t step = WHOLE_ITERATIONS ? step_of(iteration, k) : min(step_of(iteration, k), K_STEPS - 1);
  UNROLL for (int j = 0; j < FRAGMENTS_N; ++j) {
    const index_t column = min((tile_n * SUBTILES_N + subtile_n) * FRAGMENTS_N + j, PANELS - 1);
    weights[k][j] = fetch_packed(batch * PANELS + column, step);
  }
#if !SHARES_LHS
  rows[k] = fetch_lhs(min(tile_m * SUBTILES_M + subtile_m, ROW_BLOCKS - 1), step, thread_index() & 31);
#endif
}

#if SHARES_LHS
uvec4[FETCHED] fetch_k_tile(index_t iteration) {
  return fetch_lhs(tile_m, min(k_tile_of(iteration), TILES_K - 1), thread_index());
}

void store_k_tile(index_t iteration, uvec4 chunks[FETCHED]) {
  FOR_OWN(TILE_M, LHS_WIDTH, put(Place(int(iteration & 1), line, along), ready(chunks[i])))
  add_moments(chunks);
  barrier();
}
#endif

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

// Multiplies one K tile, while that of the `following` iteration is fetched.
void run_iteration(index_t iteration, index_t following) {
#if SHARES_LHS
  const uvec4 next[FETCHED] = fetch_k_tile(following);
#endif
  UNROLL for (int k = 0; k < FRAGMENTS_K; ++k) {
    multiply_step(iteration, k, false);
    fetch_step(following, k);
  }
#if SHARES_LHS
  store_k_tile(iteration + 1, next);
#endif
}

void multiply() {
  const index_t last = quotient(TILES_K + SPLIT_K - 1, SPLIT_K) - 1;
#if SHARES_LHS
  const uvec4 first_k_tile[FETCHED] = fetch_k_tile(0);
#endif
  UNROLL for (int k = 0; k < FRAGMENTS_K; ++k) fetch_step(0, k);
#if SHARES_LHS
  store_k_tile(0, first_k_tile);
#endif
#if UNROLL_FACTOR == 2
  // Drivers copy the prefetched registers at the end of the loop's body. Two iterations in one body halve that copying,
  // and each knows at compile time which half of the buffer it reads.
  [[dont_unroll]] for (index_t iteration = 0; iteration < last; iteration += 2) {
    run_iteration(iteration & ~1, iteration | 1);
    run_iteration(iteration | 1, min(iteration + 2, last));
  }
#elif UNROLL_FACTOR == 1
  [[dont_unroll]] for (index_t iteration = 0; iteration <= last; ++iteration) {
    run_iteration(iteration, min(iteration + 1, last));
  }
#else
  // The last iteration is peeled off: it fetches nothing, and K may end inside it.
  K_LOOP for (index_t iteration = 0; iteration < last; ++iteration) run_iteration(iteration, iteration + 1);
  UNROLL for (int k = 0; k < FRAGMENTS_K; ++k) {
    if (!WHOLE_ITERATIONS && step_of(last, k) - subtile_k >= K_STEPS) break;
    multiply_step(last, k, !WHOLE_ITERATIONS && SUBTILES_K > 1 && step_of(last, k) >= K_STEPS);
  }
#endif
}

// The sums as plain floats. Drivers keep an array of cooperative matrices in registers only if it is indexed simply.
float elements[FRAGMENTS_M][2 * FRAGMENTS_N][8];
vec4 own[OWN_VECTORS];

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

void main() {
  if (!find_own_work(uint(thread_index()) / 32)) return;
  ${prefetch}
  UNROLL for (int i = 0; i < 2 * FRAGMENTS_M * FRAGMENTS_N; ++i) {
    sums[i % FRAGMENTS_M][i / FRAGMENTS_M] = NO_SUMS;
  }
#if SUMS_ROWS
  UNROLL for (int i = 0; i < FETCHED; ++i) moments[i] = vec2(0.0);
#endif
  if (K_STEPS > 0) multiply();
  UNROLL for (int i = 0; i < 2 * FRAGMENTS_M * FRAGMENTS_N; ++i) {
    elements[i % FRAGMENTS_M][i / FRAGMENTS_M] = elements_of(sums[i % FRAGMENTS_M][i / FRAGMENTS_M]);
  }
#if SUMS_ROWS
  share_moments();
  if (SUBTILES_K == 1) barrier();
#endif
#if SUBTILES_K > 1
  add_k_slices();
#else
  UNROLL for (int n = 0; n < OWN_VECTORS; ++n) own[n] = vector_of_sums(n);
#endif

#if SPLIT_K > 1
  Scratch parts = Scratch(SCRATCH + uint64_t(uint(int(tile) * SPLIT_K * OWN_VECTORS * THREADS + thread_index()) * 16));
  UNROLL for (int n = 0; n < OWN_VECTORS; ++n) parts.at[(int(split) * OWN_VECTORS + n) * THREADS] = own[n];
  if (!arrives_last(tile, SPLIT_K)) return;
  UNROLL for (int n = 0; n < OWN_VECTORS; ++n) {
    own[n] = parts.at[n * THREADS];
    UNROLL for (int other = 1; other < SPLIT_K; ++other) own[n] += parts.at[(other * OWN_VECTORS + n) * THREADS];
  }
#endif
#ifdef MAY_LOSE_SUMS
  if (recompute_lost_sums(own)) return;
#endif
#if SUMS_ROWS
  float row_sums[OWN_VECTORS][2][1];
  UNROLL for (int n = 0; n < OWN_VECTORS; ++n) {
    const vec2 total = moments_of(row_of(n * SUBTILES_K + subtile_k));
    row_sums[n] = float[2][1](float[1](total.x), float[1](total.y));
#ifdef MEAN_CHECK
    // The epilogue takes the mean off these sums, which cancels digits once the mean is over four standard deviations.
    if (17.0 * total.x * total.x > 16.0 * float(K) * total.y) raise_flag(MEAN_CHECK, CANCELLED);
#endif
  }
#endif
  ${finish}
}
