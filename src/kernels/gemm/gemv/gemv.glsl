// GEMV for a few rows and a packed weight, which is bound by the speed of memory.
//
// A thread sums a quad of four neighbouring columns. It takes K in steps of four 16-byte loads, straight into
// registers, and uses each value of lhs for all four columns. The threads that share a quad take the steps in turn, and
// add up their sums through shared memory. All arithmetic is fp32.
//
// The file that includes it defines K_LANES first, and `multiply_step` afterwards.
#pragma parameter int THREADS
#pragma parameter int ROWS, QUADS  // Of a workgroup.
#pragma parameter int RUN          // Values of lhs that are fetched at a time.
#pragma parameter int STEPS
#pragma parameter int LEVELS  // Of the tree in add_up_sums.
#pragma parameter size TILES_N, ALL_QUADS

#include "kernels/gemm/gemv/hidden_layer.glsl"
#include "kernels/gemm/gemv/statistics.glsl"
#include "kernels/gemm/groups.glsl"

layout(local_size_x = THREADS) in;

const int K_THREADS = THREADS / QUADS;

vec4 sums[ROWS];
shared vec4 partial_sums[ROWS][K_THREADS][QUADS];

// Adds to `sums`.
void multiply_step(index_t quad, index_t step);

float[RUN] fetch_lhs(index_t row, index_t run) {
  float values[RUN];
  ${fetch_lhs}
  return values;
}

// The epilogue. `column` counts quads.
void finish(index_t row, index_t column, vec4 sum) {
  ${finish}
}

// One level of a tree with four branches at each.
void add_up_level(int level, int k_thread, int quad) {
  const int count = K_THREADS >> 2 * level, left = max(count / 4, 1);
  if (k_thread < left) {
    UNROLL for (int row = 0; row < ROWS; ++row) {
      UNROLL for (int branch = 1; branch < 4; ++branch) {
        if (branch < count) sums[row] += partial_sums[row][k_thread + branch * left][quad];
      }
      partial_sums[row][k_thread][quad] = sums[row];
    }
  }
  barrier();
}

// It leaves the total in the first place.
void add_up_sums(int k_thread, int quad) {
  UNROLL for (int row = 0; row < ROWS; ++row) partial_sums[row][k_thread][quad] = sums[row];
  barrier();
  REPEAT(level, LEVELS, add_up_level(level, k_thread, quad))
}

void main() {
  if (!find_own_entry(quotient(group_index(), TILES_N), 0)) return;
  find_statistics();
  find_hidden_units();
  // K_LANES neighbouring lanes take neighbouring steps, so that they read neighbouring memory.
  const uint thread = uint(thread_index());
  const int own_quad = int(thread / K_LANES % QUADS);
  const int k_thread = int(thread / (K_LANES * QUADS) * K_LANES + thread % K_LANES);
  const index_t quad = modulo(group_index(), TILES_N) * QUADS + own_quad;

  UNROLL for (int row = 0; row < ROWS; ++row) sums[row] = vec4(0.0);
  for (index_t step = k_thread; step < STEPS; step += K_THREADS) multiply_step(min(quad, ALL_QUADS - 1), step);
  add_up_sums(k_thread, own_quad);
  if (k_thread < ROWS) finish(k_thread, quad, partial_sums[k_thread][0][own_quad]);
}
