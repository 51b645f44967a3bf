// A fragment on matrix units of a known layout. fragment_order.h explains its order.
#include "kernels/codegen/mma.glsl"
#include "kernels/gemm/registers/fragments.glsl"

#pragma parameter bool TAKES_CHUNKS
#pragma parameter int K_LANE_MASK     // The bits in which the lanes differ that share a K step of a row of lhs.
#pragma parameter text SUM_OF_COLUMN  // Of a lane's column `i`: which row of its sums, counted through a fragment.

const int WIDTH = PANEL / MMA_M, DEPTH = STEP_CHUNKS * CHUNK / MMA_K;  // Of a fragment, in instructions.

#define lhs_row_lane RIGHT_N_LANE
#define lhs_k_lane RIGHT_K_LANE
#define row_lane SUM_N_LANE
#define column_lane SUM_M_LANE

// Left operand `number` of a fragment of halves.
Left left_at(uvec4 chunks[4], int number) {
  uint words[LEFT_WORDS];
  UNROLL for (int i = 0; i < LEFT_WORDS; ++i) words[i] = WORD_OF(chunks, number * LEFT_WORDS + i);
  return left_of(words);
}

// Which row of a lane's sums has its column `column`, counting through neighbouring fragments.
int sum_row_of(int column) {
  const int i = column % LANE_COLUMNS;
  return column - i + SUM_OF_COLUMN;
}
