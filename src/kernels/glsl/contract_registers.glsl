// Contract with a packed weight, where fragments have the quad layout.
//
// A product does not care in which order its depth is taken, nor which register holds which column. So a thread takes
// 8 neighbouring depths of a row as they lie in memory, and the weight is packed to match, in the very order of the
// registers. Both then reach the matrix units by 16-byte loads and nothing else. The weight is the *left* operand, which
// leaves each thread with four neighbouring columns of its sums, ready to store.
//
// A fragment here is 16 rows by 32 columns, and a step is 32 of the depth. Each of a worker's DEPTH_FRAGMENTS steps is
// refetched as soon as it is used, so that many are always in flight.
const int TILE_ROWS = 16 * ROW_FRAGMENTS * ROW_WORKERS;
const int SLAB_STEPS = DEPTH_FRAGMENTS * DEPTH_WORKERS;
const int SLAB_WIDTH = 4 * SLAB_STEPS;  // In chunks.
const int SLAB_CHUNKS = SHARES_LHS * TILE_ROWS * SLAB_WIDTH;
const int FETCHED = SHARES_LHS != 0 ? (SLAB_CHUNKS + THREADS - 1) / THREADS : 2 * ROW_FRAGMENTS;

// Two slabs of lhs, one being read while the other is written. Afterwards, sums on their way between workers.
shared uvec4 stage[max(max(2 * SLAB_CHUNKS, DEPTH_WORKERS > 1 ? SUM_PASS_VECTORS * THREADS : 0), 1)];

uvec4[FETCHED] fetch_lhs(index_t row, index_t depth, int thread) {
  uvec4 chunks[FETCHED];
  ${fetch_lhs}
  return chunks;
}

POINTER(Weights, readonly, uvec4, 16)

uvec4 weights[DEPTH_FRAGMENTS][COLUMN_FRAGMENTS][4];  // By which half of the columns, then of the step.
uvec4 rows[DEPTH_FRAGMENTS][2 * ROW_FRAGMENTS];       // A chunk of every eighth row.
float sums[ROW_FRAGMENTS][2 * COLUMN_FRAGMENTS][8];

// Workgroups that split the depth take slabs in turn, and workers the steps of a slab.
index_t slab_of(index_t round) { return round * SPLITS + split; }
index_t step_of(index_t round, int k) { return slab_of(round) * SLAB_STEPS + k * DEPTH_WORKERS + worker_depth; }
const bool WHOLE_ROUNDS = STEPS % (SLAB_STEPS * SPLITS) == 0;

// Fetches past the end repeat the last, because a load behind a branch costs its address anew each time.
void fetch_step(index_t round, int k) {
  const index_t step = WHOLE_ROUNDS ? step_of(round, k) : min(step_of(round, k), STEPS - 1);
  UNROLL for (int j = 0; j < COLUMN_FRAGMENTS; ++j) {
    const index_t column = min((column_tile * COLUMN_WORKERS + worker_column) * COLUMN_FRAGMENTS + j, PACKED_COLUMNS - 1);
    const index_t first = ((batch * PACKED_COLUMNS + column) * STEPS + step) * 128 + (thread_index() & 31);
    Weights fragment = Weights(PACKED + uint64_t(unsigned_index_t(first * 16)));
    UNROLL for (int part = 0; part < 4; ++part) weights[k][j][part] = fragment.at[32 * part];
  }
#if !SHARES_LHS
  rows[k] = fetch_lhs(min(row_tile * ROW_WORKERS + worker_row, ROW_BLOCKS - 1), step, thread_index() & 31);
#endif
}

#if SHARES_LHS
// Eight threads read half a line of each of two rows at once. Odd rows swap their halves, to land in other banks.
int staged_at(int row, int chunk) { return row * SLAB_WIDTH + (SLAB_WIDTH % 8 == 0 ? chunk ^ (row & 1) * 4 : chunk); }

uvec4[FETCHED] fetch_slab(index_t round) { return fetch_lhs(row_tile, min(slab_of(round), SLABS - 1), thread_index()); }

void stage_slab(index_t round, uvec4 chunks[FETCHED]) {
  const int start = int(round & 1) * SLAB_CHUNKS;
  FOR_OWN(TILE_ROWS, SLAB_WIDTH, stage[start + staged_at(line, along)] = chunks[i])
  barrier();
}
#endif

void multiply_step(index_t round, int k, bool is_past_the_end) {
#if SHARES_LHS
  const int first = int(round & 1) * SLAB_CHUNKS +
                    staged_at(worker_row * ROW_FRAGMENTS * 16 + quad, (k * DEPTH_WORKERS + worker_depth) * 4 + in_quad);
  UNROLL for (int i = 0; i < 2 * ROW_FRAGMENTS; ++i) rows[k][i] = stage[first + 8 * i * SLAB_WIDTH];
#endif
  if (is_past_the_end) {
    UNROLL for (int i = 0; i < 2 * ROW_FRAGMENTS; ++i) rows[k][i] = uvec4(0);
    UNROLL for (int j = 0; j < 4 * COLUMN_FRAGMENTS; ++j) weights[k][j / 4][j % 4] = uvec4(0);
  }
  UNROLL for (int i = 0; i < ROW_FRAGMENTS; ++i) {
    const uvec4 upper = rows[k][2 * i], lower = rows[k][2 * i + 1];
    UNROLL for (int h = 0; h < 2; ++h) {
      const uvec4 right = h == 0 ? uvec4(upper.xy, lower.xy) : uvec4(upper.zw, lower.zw);
      UNROLL for (int j = 0; j < 2 * COLUMN_FRAGMENTS; ++j) multiply_add(weights[k][j / 2][j % 2 * 2 + h], right, sums[i][j]);
    }
  }
}

void multiply() {
  const index_t last = quotient(SLABS + SPLITS - 1, SPLITS) - 1;
#if SHARES_LHS
  uvec4 next[FETCHED] = fetch_slab(0);
#endif
  UNROLL for (int k = 0; k < DEPTH_FRAGMENTS; ++k) fetch_step(0, k);
#if SHARES_LHS
  stage_slab(0, next);
#endif
  ROUNDS_LOOP for (index_t round = 0; round < last; ++round) {
#if SHARES_LHS
    next = fetch_slab(round + 1);
#endif
    UNROLL for (int k = 0; k < DEPTH_FRAGMENTS; ++k) {
      multiply_step(round, k, false);
      fetch_step(round + 1, k);
    }
#if SHARES_LHS
    stage_slab(round + 1, next);
#endif
  }
  UNROLL for (int k = 0; k < DEPTH_FRAGMENTS; ++k) {
    if (!WHOLE_ROUNDS && step_of(last, k) - worker_depth >= STEPS) break;
    multiply_step(last, k, !WHOLE_ROUNDS && DEPTH_WORKERS > 1 && step_of(last, k) >= STEPS);
  }
}

// A thread's sums as vectors of four columns, numbered by (eight rows, row of a pair, fragment).
const int VECTORS = 4 * ROW_FRAGMENTS * COLUMN_FRAGMENTS;
vec4 vector_of_sums(int number) {
  const int j = number % COLUMN_FRAGMENTS * 2, eighth = number / (2 * COLUMN_FRAGMENTS);
  const int i = eighth / 2, first = eighth % 2 * 4 + number / COLUMN_FRAGMENTS % 2;
  return vec4(sums[i][j][first], sums[i][j][first + 2], sums[i][j + 1][first], sums[i][j + 1][first + 2]);
}

// The workers along the depth take the vectors in turn, and each adds up and finishes its own.
const int OWN = (VECTORS + DEPTH_WORKERS - 1) / DEPTH_WORKERS;
vec4 own[OWN];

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
  UNROLL for (int i = 0; i < 16 * ROW_FRAGMENTS * COLUMN_FRAGMENTS; ++i) {
    sums[i / 8 % ROW_FRAGMENTS][i / 8 / ROW_FRAGMENTS][i % 8] = 0.0;
  }
  if (STEPS > 0) multiply();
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
  ${finish}
}
