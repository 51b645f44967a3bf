// The prologue of a GEMV with a norm in its lhs. Every workgroup sums the few rows again, while its first weights are on
// their way. That costs less than waiting for another dispatch.
#pragma parameter int STATISTICS  // Sums along K.
#pragma parameter int FACTORS     // The values that lhs makes of them, such as a reciprocal deviation.
#pragma parameter int ROW_RUNS    // A row has so many runs of eight.
#pragma parameter int SUMMERS     // The threads that take part: a multiple of 16.

shared float statistics[max(STATISTICS, 1)][ROWS][1];
shared float factors[max(FACTORS, 1)][ROWS][1];
shared float row_parts[ROWS][STATISTICS > 0 ? SUMMERS : 1];

float sum_of_run(int statistic, index_t row, index_t run) {
  float terms[8];
  ${terms}
  return ((terms[0] + terms[1]) + (terms[2] + terms[3])) + ((terms[4] + terms[5]) + (terms[6] + terms[7]));
}

void set_factors(int row) {
  ${set_factors}
}

void find_statistics() {
#if STATISTICS > 0
  const int thread = thread_index(), own_row = thread / 16, own_part = thread % 16;
  UNROLL for (int statistic = 0; statistic < STATISTICS; ++statistic) {
    if (thread < SUMMERS) {
      float sums[ROWS];
      UNROLL for (int row = 0; row < ROWS; ++row) sums[row] = 0.0;
      for (int first = 0; first < ROW_RUNS; first += SUMMERS) {
        UNROLL for (int row = 0; row < ROWS; ++row) {
          const float sum = sum_of_run(statistic, row, min(first + thread, ROW_RUNS - 1));
          if (first + thread < ROW_RUNS) sums[row] += sum;
        }
      }
      UNROLL for (int row = 0; row < ROWS; ++row) row_parts[row][thread] = sums[row];
    }
    barrier();
    if (own_row < ROWS) {
      float sum = 0.0;
      UNROLL for (int first = 0; first < SUMMERS; first += 16) sum += row_parts[own_row][first + own_part];
      row_parts[own_row][own_part] = sum;
    }
    barrier();
    if (thread < ROWS) {
      float sum = 0.0;
      UNROLL for (int part = 0; part < 16; ++part) sum += row_parts[thread][part];
      statistics[statistic][thread][0] = sum;
      if (statistic == STATISTICS - 1) set_factors(thread);
    }
    barrier();
  }
#endif
}
