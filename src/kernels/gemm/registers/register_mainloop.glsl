// The second half of a GEMM in registers: the main loop, sliced-K, split-K and the epilogue.
//
// The loop is software-pipelined. Each of a subtile's FRAGMENTS_K steps is fetched again for the next iteration as soon
// as it has been multiplied, so many loads are always in flight. With SHARES_LHS, lhs is double-buffered.
//
// The strategy has defined clear_sums, fetch_step, multiply_step, unpack_sums and vector_of_sums for a subtile. It adds
// `ready` and `put`, which convert a chunk of lhs to what the matrix units take and write that to shared memory, and
// `recompute_lost_sums` if it defines MAY_LOSE_SUMS.
#pragma parameter bool PREFETCHES_WEIGHTS  // Otherwise each step is fetched only as it is needed.
#pragma parameter int UNROLL_FACTOR        // K iterations in the body of the main loop. 0: the last one is peeled off.
#pragma parameter text K_LOOP              // With 0, the attribute that unrolls the others, or does not.
// In sliced-K, each thread hands its vectors to the other slices in so many passes, of so many each.
#pragma parameter int EXCHANGES, EXCHANGED_VECTORS
#pragma parameter optional int MEAN_CHECK  // The range check that reports a row whose mean is too large.

// A strategy whose steps hold barriers spells them out instead. For the others, that makes short products a sixth slower.
#ifndef FOR_STEPS
#define FOR_STEPS(k, body) UNROLL for (int k = 0; k < FRAGMENTS_K; ++k) body
#endif

const bool PREFETCHES = PREFETCHES_WEIGHTS != 0;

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

// Multiplies one K tile, while that of the `following` iteration is fetched.
void run_iteration(index_t iteration, index_t following) {
#if SHARES_LHS
  const uvec4 next[FETCHED] = fetch_k_tile(following);
#endif
  FOR_STEPS(k, {
    if (!PREFETCHES) fetch_step(iteration, k);
    multiply_step(iteration, k, false);
    if (PREFETCHES) fetch_step(following, k);
  })
#if SHARES_LHS
  store_k_tile(iteration + 1, next);
#endif
}

void multiply() {
  const index_t last = quotient(TILES_K + SPLIT_K - 1, SPLIT_K) - 1;
#if SHARES_LHS
  const uvec4 first_k_tile[FETCHED] = fetch_k_tile(0);
#endif
  UNROLL for (int k = 0; k < FRAGMENTS_K; ++k) if (PREFETCHES) fetch_step(0, k);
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
  FOR_STEPS(k, {
    if (!WHOLE_ITERATIONS && step_of(last, k) - subtile_k >= K_STEPS) break;
    if (!PREFETCHES) fetch_step(last, k);
    multiply_step(last, k, !WHOLE_ITERATIONS && SUBTILES_K > 1 && step_of(last, k) >= K_STEPS);
  })
#endif
}

// Sliced-K: every slice writes its sums to shared memory, and adds up all slices' sums for its own vectors.
void add_k_slices(int pass) {
  const int LAYER = THREADS / SUBTILES_K, first = pass * EXCHANGED_VECTORS;
  if (SHARES_LHS != 0 || pass > 0) barrier();
  UNROLL for (int n = 0; n < EXCHANGED_VECTORS; ++n) {
    if (first + n < VECTORS) tiles[n * THREADS + thread_index()] = floatBitsToUint(vector_of_sums(first + n));
  }
  barrier();
  UNROLL for (int n = 0; n < EXCHANGED_VECTORS; n += SUBTILES_K) {
    if (first + n >= VECTORS) continue;
    const int start = min(n + subtile_k, EXCHANGED_VECTORS - 1) * THREADS + int(uint(thread_index()) % LAYER);
    vec4 total = uintBitsToFloat(tiles[start]);
    UNROLL for (int layer = 1; layer < SUBTILES_K; ++layer) total += uintBitsToFloat(tiles[start + layer * LAYER]);
    own[(first + n) / SUBTILES_K] = total;
  }
}

void gather_own_vectors() {
#if SUBTILES_K > 1
  REPEAT(pass, EXCHANGES, add_k_slices(pass))
#else
  UNROLL for (int n = 0; n < OWN_VECTORS; ++n) own[n] = vector_of_sums(n);
#endif
}

void main() {
  if (!find_own_work(own_subgroup)) return;
  ${prefetch}
  clear_sums();
#if SUMS_ROWS
  UNROLL for (int i = 0; i < FETCHED; ++i) moments[i] = vec2(0.0);
#endif
  if (K_STEPS > 0) multiply();
  unpack_sums();
#if SUMS_ROWS
  share_moments();
  if (SUBTILES_K == 1) barrier();
#endif
  gather_own_vectors();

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
