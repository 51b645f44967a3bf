// The transforms of Winograd's convolution: results = MATRIX * elements * transpose(MATRIX). A thread holds one tile in
// registers. Neighbouring threads have neighbouring channels, so loads and stores are coalesced.
#pragma parameter int THREADS
#pragma parameter int SIZE, SOURCE_SIZE  // Along each side of the results, and of the elements.
#pragma parameter text MATRIX_ROWS
#pragma parameter size TILES
#pragma parameter optional int MAX_LOST_BITS, TERMS, STEPS, STEP_STRIDE  // Of the direct sum, if there is one.

layout(local_size_x = THREADS) in;

const float MATRIX[SIZE][SOURCE_SIZE] = MATRIX_ROWS;

// As everywhere in generated code, a value is an array of components. Here there is one.
#define Value float[1]
Value elements[SOURCE_SIZE * SOURCE_SIZE];
Value results[SIZE * SIZE];

// One row of the matrix times `values`. Its zeros are left out: they would cost time, and make a NaN of an infinity.
float combine(int row, float values[SOURCE_SIZE], bool of_magnitudes) {
  precise float sum = 0.0;
  UNROLL for (int i = 0; i < SOURCE_SIZE; ++i) {
    const float factor = MATRIX[row][i];
    if (factor != 0.0) sum = of_magnitudes ? fma(abs(factor), abs(values[i]), sum) : fma(factor, values[i], sum);
  }
  return sum;
}

void transform(out Value all[SIZE * SIZE], bool of_magnitudes) {
  float halfway[SIZE][SOURCE_SIZE];
  UNROLL for (int column = 0; column < SOURCE_SIZE; ++column) {
    float values[SOURCE_SIZE];
    UNROLL for (int row = 0; row < SOURCE_SIZE; ++row) values[row] = elements[row * SOURCE_SIZE + column][0];
    UNROLL for (int row = 0; row < SIZE; ++row) halfway[row][column] = combine(row, values, of_magnitudes);
  }
  UNROLL for (int n = 0; n < SIZE * SIZE; ++n) all[n][0] = combine(n % SIZE, halfway[n / SIZE], of_magnitudes);
}

#ifdef MAX_LOST_BITS
// A result's rounding error is about one unit in the last place of the magnitudes that were added up for it. A result
// far below those is in doubt. Mostly it is small by chance, and a direct sum would be no more exact. But it may lie
// beside a huge pixel, an infinity or a NaN that the direct sum never sees. The terms of that sum tell which.
//
// `result` stands as soon as the norm of those terms reaches `least`, which usually takes one step. Steps are taken in
// a scattered order, since a long run of them may be all padding, or channels of zeros.
float settle(index_t tile, index_t row, index_t column, float result, float least) {
  precise float sum = 0.0, squares = 0.0;
  const float scale = is_finite(least) ? 1.0 / least : 0.0;
  index_t step = 0;
  [[dont_unroll]] for (int taken = 0; taken < STEPS && !is_nan(sum); ++taken) {
    step = modulo(step + STEP_STRIDE, STEPS);
    Value terms[TERMS];
    ${terms}
    UNROLL for (int n = 0; n < TERMS; ++n) {
      sum += terms[n][0];
      squares = fma(terms[n][0] * scale, terms[n][0] * scale, squares);
    }
    if (is_finite(squares) && squares >= 1.0) return result;
  }
  return sum;
}

// `stored` has a bit for each result that will be.
void settle_doubts(index_t tile, uint stored) {
  Value magnitudes[SIZE * SIZE];
  transform(magnitudes, true);
  const float LEAST_SHARE = 1.0 / float(1 << MAX_LOST_BITS);
  uint doubts = 0u;
  UNROLL for (int n = 0; n < SIZE * SIZE; ++n) {
    if (!is_finite(magnitudes[n][0]) || abs(results[n][0]) < magnitudes[n][0] * LEAST_SHARE) doubts |= 1u << n;
  }
  [[dont_unroll]] for (doubts &= stored; doubts != 0u; doubts &= doubts - 1u) {
    const int doubt = findLSB(doubts);
    float result = 0.0, magnitude = 0.0;
    UNROLL for (int n = 0; n < SIZE * SIZE; ++n) {  // Registers can be indexed only by constants.
      result = n == doubt ? results[n][0] : result;
      magnitude = n == doubt ? magnitudes[n][0] : magnitude;
    }
    result = settle(tile, doubt / SIZE, doubt % SIZE, result, magnitude * LEAST_SHARE);
    UNROLL for (int n = 0; n < SIZE * SIZE; ++n) results[n][0] = n == doubt ? result : results[n][0];
  }
}
#endif

void main() {
  const index_t tile = group_index() * THREADS + thread_index();
  if (tile >= TILES) return;
  bool is_stored[SIZE * SIZE][1];
  ${load}
  transform(results, false);
#ifdef MAX_LOST_BITS
  uint stored = 0u;
  UNROLL for (int n = 0; n < SIZE * SIZE; ++n) stored |= uint(is_stored[n][0]) << n;
  settle_doubts(tile, stored);
#endif
  ${store}
}
