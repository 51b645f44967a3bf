// GEMV on matrix units, for a few rows and the packed weight that the GEMM in registers reads. It is bound by the speed
// of memory, and the matrix units only spare it converting and multiplying each weight by itself.
//
// A workgroup takes OWN_PANELS panels of columns, and its subgroups take turns along K, STEPS steps at a time. Each
// issues all the loads of those steps before it uses any. It computes each chunk of lhs once, and hands that to its lanes
// through its own part of shared memory. In the end its sums go there too, to be added up.
#pragma parameter int THREADS
#pragma parameter int ROWS, OWN_PANELS, STEPS
#pragma parameter int SUBGROUP_CHUNKS  // In each subgroup's part of shared memory.
#pragma parameter size TILES_N

#include "kernels/gemm/gemv/hidden_layer.glsl"
#include "kernels/gemm/gemv/statistics.glsl"
#include "kernels/gemm/groups.glsl"
#include "kernels/gemm/registers/packed_weights.glsl"

layout(local_size_x = THREADS) in;

const int SUBGROUPS = THREADS / LANES;
const int ROW_CHUNKS = STEPS * STEP_CHUNKS;
const int FETCHED = (ROWS * ROW_CHUNKS + LANES - 1) / LANES;
const int ROW_VECTORS = OWN_PANELS * PANEL / 4;

shared uvec4 parts[SUBGROUPS][SUBGROUP_CHUNKS];

index_t tile_n;
Packed weights[STEPS][OWN_PANELS];
uvec4 fetched[FETCHED];
Sums sums[WIDTH * OWN_PANELS];

// `run` counts chunks. Past the end of K they are zeros.
uvec4 chunk_of_lhs(index_t row, index_t run) {
  uvec4 values;
  ${fetch_lhs}
  return values;
}

// Past the end of K it repeats the last step.
void fetch_weights(index_t first_step) {
  UNROLL for (int step = 0; step < STEPS; ++step) {
    UNROLL for (int j = 0; j < OWN_PANELS; ++j) {
      const index_t panel = batch * PANELS + min(tile_n * OWN_PANELS + j, PANELS - 1);
      const bool may_pass_end = K_STEPS % STEPS != 0 || (K_STEPS % (STEPS * SUBGROUPS) != 0 && USES_MATRICES == 0);
      weights[step][j] = fetch_packed(panel, may_pass_end ? min(first_step + step, K_STEPS - 1) : first_step + step);
    }
  }
}

void fetch_lhs(index_t first_step) {
  UNROLL for (int i = 0; i < FETCHED; ++i) {
    const uint chunk = uint(i * LANES + own_lane);
    fetched[i] = chunk_of_lhs(min(int(chunk / ROW_CHUNKS), ROWS - 1), first_step * STEP_CHUNKS + int(chunk % ROW_CHUNKS));
  }
}

// Rows lie side by side within each step, so that the lanes read without bank conflicts.
int place_of(int row, int step, int chunk) { return (step * ROWS + row) * STEP_CHUNKS + chunk; }

void share_lhs() {
  sync_lanes();
  UNROLL for (int i = 0; i < FETCHED; ++i) {
    const uint chunk = uint(i * LANES + own_lane);
    const int place = place_of(int(chunk / ROW_CHUNKS), int(chunk % ROW_CHUNKS / STEP_CHUNKS), int(chunk % STEP_CHUNKS));
    if (chunk < ROWS * ROW_CHUNKS) parts[own_subgroup][place] = fetched[i];
  }
  sync_lanes();
}

void multiply_step(int step, bool is_past_the_end) {
  // A lane with no row of its own takes the last, and nobody reads its sums.
  uvec4 rows[RIGHT_COLUMNS * LANE_CHUNKS];
  UNROLL for (int i = 0; i < RIGHT_COLUMNS * LANE_CHUNKS; ++i) {
    const int first_row = i / LANE_CHUNKS * LHS_ROW_LANES, chunk = RIGHT_K_LANE * LANE_CHUNKS + i % LANE_CHUNKS;
    rows[i] = first_row < ROWS ? parts[own_subgroup][place_of(min(first_row + RIGHT_N_LANE, ROWS - 1), step, chunk)]
                               : uvec4(0);
  }
  UNROLL for (int j = 0; j < OWN_PANELS; ++j) {
    uvec4 columns[4] = operands_of(weights[step][j]);
    // An infinite weight times one of those zeros would be NaN.
    if (is_past_the_end) {
      UNROLL for (int i = 0; i < 4; ++i) columns[i] = uvec4(0);
    }
    UNROLL for (int h = 0; h < DEPTH; ++h) {
      const int ROW_WORDS = RIGHT_DEPTH / 2;
      uint words[RIGHT_WORDS];
      UNROLL for (int w = 0; w < RIGHT_WORDS; ++w) {
        words[w] = WORD_OF(rows, (w / ROW_WORDS * DEPTH + h) * ROW_WORDS + w % ROW_WORDS);
      }
      UNROLL for (int i = 0; i < WIDTH; ++i) {
        multiply_add(left_at(columns, i * DEPTH + h), right_of(words), sums[j * WIDTH + i]);
      }
    }
  }
}

// Leaves the subgroup's sums in its part, row by row.
void share_sums() {
  float elements[WIDTH * OWN_PANELS][SUM_ELEMENTS];
  UNROLL for (int i = 0; i < WIDTH * OWN_PANELS; ++i) elements[i] = elements_of(sums[i]);
  sync_lanes();
  UNROLL for (int own_row = 0; own_row < SUM_COLUMNS; ++own_row) {
    const int first_row = own_row / ROW_RUN * (ROW_LANES * ROW_RUN) + own_row % ROW_RUN;
    const int row = first_row + row_lane * ROW_RUN;
    if (first_row >= ROWS || row >= ROWS) continue;
    UNROLL for (int first = 0; first < OWN_PANELS * LANE_COLUMNS; first += 4) {
      vec4 vector;
      UNROLL for (int i = 0; i < 4; ++i) {
        const int sum_row = sum_row_of(first + i);
        vector[i] = elements[sum_row / SUM_ROWS][sum_row % SUM_ROWS * SUM_COLUMNS + own_row];
      }
      const int column = first / LANE_COLUMNS * PANEL + column_lane * LANE_COLUMNS + first % LANE_COLUMNS;
      parts[own_subgroup][row * ROW_VECTORS + (column >> 2)] = floatBitsToUint(vector);
    }
  }
  barrier();
}

void main() {
  tile_n = modulo(group_index(), TILES_N);
  if (!find_own_entry(quotient(group_index(), TILES_N), 0)) return;

  // The emulation needs all subgroups to take as many turns.
  const int TURN = STEPS * SUBGROUPS;
  const index_t end = USES_MATRICES != 0 ? K_STEPS : (K_STEPS + TURN - 1) / TURN * TURN;
  index_t first_step = int(own_subgroup) * STEPS;
  if (first_step < end) fetch_weights(first_step);

  // Each of the first threads ends with one vector of the result.
  const int vector = min(thread_index(), ROWS * ROW_VECTORS - 1);
  ${prefetch}
  find_statistics();
  find_hidden_units();
  fetch_lhs(first_step);

  UNROLL for (int i = 0; i < WIDTH * OWN_PANELS; ++i) sums[i] = no_sums();
  [[dont_unroll]] while (first_step < end) {
    share_lhs();
    UNROLL for (int step = 0; step < STEPS; ++step) {
      const bool may_pass_end = USES_MATRICES == 0 || (K_STEPS % STEPS != 0 && step > 0);
      multiply_step(step, may_pass_end && first_step + step >= K_STEPS);
    }
    first_step += TURN;
    if (first_step >= end) break;
    fetch_weights(first_step);
    fetch_lhs(first_step);
  }
  share_sums();

  if (thread_index() >= ROWS * ROW_VECTORS) return;
  vec4 sum = uintBitsToFloat(parts[0][vector]);
  UNROLL for (int other = 1; other < SUBGROUPS; ++other) sum += uintBitsToFloat(parts[other][vector]);
  ${finish}
}
