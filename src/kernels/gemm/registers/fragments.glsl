// A fragment of a product whose packed weight goes straight from global memory to the matrix units' registers. It is one
// panel of columns and one step along K. fragment_order.h explains its order.
#include "kernels/codegen/mma.glsl"

#pragma parameter int CHUNK  // Elements in 16 bytes.
#pragma parameter int PANEL  // The columns of a fragment.
#pragma parameter bool TAKES_CHUNKS
#pragma parameter int LANE_CHUNKS         // That a lane has of a K step of a row of lhs.
#pragma parameter int K_LANE_MASK         // The bits in which the lanes that share such a step differ.
#pragma parameter int ROW_LANES, ROW_RUN  // As in fragment_order.h.
#pragma parameter text SUM_OF_COLUMN      // Of a lane's column `i`: which row of its sums, counted through a fragment.

const int STEP_CHUNKS = 4;
const int WIDTH = PANEL / MMA_M, DEPTH = STEP_CHUNKS * CHUNK / MMA_K;  // Of a fragment, in instructions.
const int K_LANES = STEP_CHUNKS / LANE_CHUNKS;
const int LHS_ROW_LANES = MMA_N / RIGHT_COLUMNS;
const int LANE_COLUMNS = SUM_ROWS * WIDTH;  // Of a fragment's sums.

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
