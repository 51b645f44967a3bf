// Contract with a packed weight, where fragments have the quad layout.
//
// A product does not care in which order its depth is taken, nor which register holds which column. So a thread takes
// 16 bytes of a row as they lie in memory, and the weight is packed to match, in the very order of the registers. Both
// then reach the matrix units by 16-byte loads and nothing else. The weight is the *left* operand, which leaves each
// thread with four neighbouring columns of its sums, ready to store.
//
// A fragment here is 16 rows by 32 columns, and a step is 64 bytes of the depth. Each of a worker's DEPTH_FRAGMENTS
// steps is refetched as soon as it is used, so that many are always in flight.
const int TILE_ROWS = 16 * ROW_FRAGMENTS * ROW_WORKERS;
const int SLAB_STEPS = DEPTH_FRAGMENTS * DEPTH_WORKERS;
const int SLAB_WIDTH = 4 * SLAB_STEPS;  // In chunks.
const int SLAB_CHUNKS = SHARES_LHS * TILE_ROWS * SLAB_WIDTH;
const int FETCHED = SHARES_LHS != 0 ? (SLAB_CHUNKS + THREADS - 1) / THREADS : 2 * ROW_FRAGMENTS;

// Two slabs of lhs, one being read while the other is written. Afterwards, sums on their way between workers.
shared uvec4 stage[max(max(2 * SLAB_CHUNKS, DEPTH_WORKERS > 1 ? SUM_PASS_VECTORS * THREADS : 0), 1)];

struct Place {
  int slab, row, chunk;
};

// Eight threads read half a line of each of two rows at once. Odd rows swap their halves, to land in other banks.
int staged_at(Place place) {
  // Summed apart from the slab, this is not worked out again for each store in the loop.
  const int within = place.row * SLAB_WIDTH + (SLAB_WIDTH % 8 == 0 ? place.chunk ^ (place.row & 1) * 4 : place.chunk);
  return place.slab * SLAB_CHUNKS + within;
}

uvec4[FETCHED] fetch_lhs(index_t row, index_t depth, int thread) {
  uvec4 chunks[FETCHED];
  ${fetch_lhs}
  return chunks;
}

Packed weights[DEPTH_FRAGMENTS][COLUMN_FRAGMENTS];
uvec4 rows[DEPTH_FRAGMENTS][2 * ROW_FRAGMENTS];  // A chunk of every eighth row.
Sums sums[ROW_FRAGMENTS][2 * COLUMN_FRAGMENTS];

// A thread's sums end as vectors of four columns, numbered by (eight rows, row of a pair, fragment). The workers along
// the depth take the vectors in turn, and each adds up and finishes its own.
const int VECTORS = 4 * ROW_FRAGMENTS * COLUMN_FRAGMENTS;
const int OWN = (VECTORS + DEPTH_WORKERS - 1) / DEPTH_WORKERS;

// Within the tile.
int row_of(int number) {
  const int eighth = min(number / (2 * COLUMN_FRAGMENTS), 2 * ROW_FRAGMENTS - 1);
  return (worker_row * 2 * ROW_FRAGMENTS + eighth) * 8 + in_quad * 2 + number / COLUMN_FRAGMENTS % 2;
}

${product}

#if SUMS_ROWS
// The sums of each row and of its squares. Whoever fetches a chunk adds it up, and a quad has a part of a row.
const int ROW_PARTS = SHARES_LHS != 0 ? SLAB_STEPS : DEPTH_WORKERS;
shared vec2 row_parts[ROW_PARTS][TILE_ROWS];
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
    if (in_quad == 0 && worker_column == 0) row_parts[worker_depth][(worker_row * 2 * ROW_FRAGMENTS + i) * 8 + quad] = moments[i];
#endif
  }
#if SHARES_LHS
  FOR_OWN(TILE_ROWS, SLAB_WIDTH, if (in_quad == 0) row_parts[along / 4][line] = moments[i])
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

// Workgroups that split the depth take slabs in turn, and workers the steps of a slab.
index_t slab_of(index_t round) { return round * SPLITS + split; }
index_t step_of(index_t round, int k) { return slab_of(round) * SLAB_STEPS + k * DEPTH_WORKERS + worker_depth; }
const bool WHOLE_ROUNDS = STEPS % (SLAB_STEPS * SPLITS) == 0;

// Fetches past the end repeat the last, because a load behind a branch costs its address anew each time.
void fetch_step(index_t round, int k) {
  const index_t step = WHOLE_ROUNDS ? step_of(round, k) : min(step_of(round, k), STEPS - 1);
  UNROLL for (int j = 0; j < COLUMN_FRAGMENTS; ++j) {
    const index_t column = min((column_tile * COLUMN_WORKERS + worker_column) * COLUMN_FRAGMENTS + j, PACKED_COLUMNS - 1);
    weights[k][j] = fetch_packed(batch * PACKED_COLUMNS + column, step);
  }
#if !SHARES_LHS
  rows[k] = fetch_lhs(min(row_tile * ROW_WORKERS + worker_row, ROW_BLOCKS - 1), step, thread_index() & 31);
#endif
}

#if SHARES_LHS
uvec4[FETCHED] fetch_slab(index_t round) { return fetch_lhs(row_tile, min(slab_of(round), SLABS - 1), thread_index()); }

void stage_slab(index_t round, uvec4 chunks[FETCHED]) {
  FOR_OWN(TILE_ROWS, SLAB_WIDTH, put(Place(int(round & 1), line, along), ready(chunks[i])))
  add_moments(chunks);
  barrier();
}
#endif

void multiply_step(index_t round, int k, bool is_past_the_end) {
  Ready own_rows[2 * ROW_FRAGMENTS];
#if SHARES_LHS
  const Place first = Place(int(round & 1), worker_row * ROW_FRAGMENTS * 16 + quad,
                            (k * DEPTH_WORKERS + worker_depth) * 4 + in_quad);
  UNROLL for (int i = 0; i < 2 * ROW_FRAGMENTS; ++i) own_rows[i] = get(first, 8 * i);
#else
  UNROLL for (int i = 0; i < 2 * ROW_FRAGMENTS; ++i) own_rows[i] = ready(rows[k][i]);
#endif
  uvec4 columns[COLUMN_FRAGMENTS][4];
  UNROLL for (int j = 0; j < COLUMN_FRAGMENTS; ++j) columns[j] = operands_of(weights[k][j]);
  if (is_past_the_end) {
    UNROLL for (int i = 0; i < 2 * ROW_FRAGMENTS; ++i) own_rows[i] = ready(uvec4(0));
    UNROLL for (int j = 0; j < 4 * COLUMN_FRAGMENTS; ++j) columns[j / 4][j % 4] = uvec4(0);
  }
  multiply_fragments(columns, own_rows);
#if !SHARES_LHS
  if (!is_past_the_end) add_moments(rows[k]);
#endif
}

// Multiplies one slab, while the next is fetched.
void run_round(index_t round, index_t following) {
#if SHARES_LHS
  const uvec4 next[FETCHED] = fetch_slab(following);
#endif
  UNROLL for (int k = 0; k < DEPTH_FRAGMENTS; ++k) {
    multiply_step(round, k, false);
    fetch_step(following, k);
  }
#if SHARES_LHS
  stage_slab(round + 1, next);
#endif
}

void multiply() {
  const index_t last = quotient(SLABS + SPLITS - 1, SPLITS) - 1;
#if SHARES_LHS
  const uvec4 first_slab[FETCHED] = fetch_slab(0);
#endif
  UNROLL for (int k = 0; k < DEPTH_FRAGMENTS; ++k) fetch_step(0, k);
#if SHARES_LHS
  stage_slab(0, first_slab);
#endif
#if ROUNDS_IN_A_TRIP == 2
  // That halves the copying at the loop's end, and each round knows its slab's place.
  [[dont_unroll]] for (index_t round = 0; round < last; round += 2) {
    run_round(round & ~1, round | 1);
    run_round(round | 1, min(round + 2, last));
  }
#elif ROUNDS_IN_A_TRIP == 1
  [[dont_unroll]] for (index_t round = 0; round <= last; ++round) run_round(round, min(round + 1, last));
#else
  // The last round stands apart: it fetches nothing, and may be a part of one.
  ROUNDS_LOOP for (index_t round = 0; round < last; ++round) run_round(round, round + 1);
  UNROLL for (int k = 0; k < DEPTH_FRAGMENTS; ++k) {
    if (!WHOLE_ROUNDS && step_of(last, k) - worker_depth >= STEPS) break;
    multiply_step(last, k, !WHOLE_ROUNDS && DEPTH_WORKERS > 1 && step_of(last, k) >= STEPS);
  }
#endif
}

// A copy, because drivers keep an array of matrices in registers only if it is indexed simply.
float elements[ROW_FRAGMENTS][2 * COLUMN_FRAGMENTS][8];
vec4 own[OWN];

vec4 vector_of_sums(int number) {
  const int j = number % COLUMN_FRAGMENTS * 2, eighth = number / (2 * COLUMN_FRAGMENTS);
  const int i = eighth / 2, first = eighth % 2 * 4 + number / COLUMN_FRAGMENTS % 2;
  return vec4(elements[i][j][first], elements[i][j][first + 2],
              elements[i][j + 1][first], elements[i][j + 1][first + 2]);
}

void add_across_workers() {
  const int LAYER = THREADS / DEPTH_WORKERS;
  UNROLL for (int first = 0; first < VECTORS; first += SUM_PASS_VECTORS) {
    if (SHARES_LHS != 0 || first > 0) barrier();
    UNROLL for (int n = 0; n < min(SUM_PASS_VECTORS, VECTORS - first); ++n) {
      stage[n * THREADS + thread_index()] = floatBitsToUint(vector_of_sums(first + n));
    }
    barrier();
    UNROLL for (int n = 0; n < min(SUM_PASS_VECTORS, VECTORS - first); n += DEPTH_WORKERS) {
      const int start = min(n + worker_depth, SUM_PASS_VECTORS - 1) * THREADS + int(uint(thread_index()) % LAYER);
      vec4 total = uintBitsToFloat(stage[start]);
      UNROLL for (int layer = 1; layer < DEPTH_WORKERS; ++layer) total += uintBitsToFloat(stage[start + layer * LAYER]);
      own[(first + n) / DEPTH_WORKERS] = total;
    }
  }
}

void main() {
  if (!find_own_work(uint(thread_index()) / 32)) return;
  ${prefetch}
  UNROLL for (int i = 0; i < 2 * ROW_FRAGMENTS * COLUMN_FRAGMENTS; ++i) {
    sums[i % ROW_FRAGMENTS][i / ROW_FRAGMENTS] = NO_SUMS;
  }
#if SUMS_ROWS
  UNROLL for (int i = 0; i < FETCHED; ++i) moments[i] = vec2(0.0);
#endif
  if (STEPS > 0) multiply();
  UNROLL for (int i = 0; i < 2 * ROW_FRAGMENTS * COLUMN_FRAGMENTS; ++i) {
    elements[i % ROW_FRAGMENTS][i / ROW_FRAGMENTS] = elements_of(sums[i % ROW_FRAGMENTS][i / ROW_FRAGMENTS]);
  }
#if SUMS_ROWS
  share_moments();
  if (DEPTH_WORKERS == 1) barrier();
#endif
#if DEPTH_WORKERS > 1
  add_across_workers();
#else
  UNROLL for (int n = 0; n < OWN; ++n) own[n] = vector_of_sums(n);
#endif

#if SPLITS > 1
  Scratch parts = Scratch(SCRATCH + uint64_t(uint(int(tile) * SPLITS * OWN * THREADS + thread_index()) * 16));
  UNROLL for (int n = 0; n < OWN; ++n) parts.at[(int(split) * OWN + n) * THREADS] = own[n];
  if (!arrives_last(tile, SPLITS)) return;
  UNROLL for (int n = 0; n < OWN; ++n) {
    own[n] = parts.at[n * THREADS];
    UNROLL for (int other = 1; other < SPLITS; ++other) own[n] += parts.at[(other * OWN + n) * THREADS];
  }
#endif
#if USES_THIRDS
  if (settle(own)) return;
#endif
#if SUMS_ROWS
  float row_sums[OWN][2][1];
  UNROLL for (int n = 0; n < OWN; ++n) {
    const vec2 total = moments_of(row_of(n * DEPTH_WORKERS + worker_depth));
    row_sums[n] = float[2][1](float[1](total.x), float[1](total.y));
#ifdef MEAN_CHECK
    // The epilogue takes the mean off these sums, which costs digits once it is over four deviations.
    if (17.0 * total.x * total.x > 16.0 * float(DEPTH) * total.y) raise_flag(MEAN_CHECK, CANCELLED);
#endif
  }
#endif
  ${finish}
}
