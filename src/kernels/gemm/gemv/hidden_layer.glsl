// The prologue of a GEMV whose lhs is the hidden layer of a small perceptron. Every workgroup computes all of that layer,
// in fp32.
#pragma parameter int HIDDEN_UNITS    // 0 if there is no such layer.
#pragma parameter int HIDDEN_PARTS    // The threads that share the sum of one unit in one row.
#pragma parameter int INPUT_RUNS      // That sum has so many runs of eight products.
#pragma parameter int RUNS_IN_FLIGHT  // In one thread.

#if HIDDEN_UNITS > 0
shared float hidden_parts[ROWS * HIDDEN_UNITS * HIDDEN_PARTS];
shared float hidden_units[ROWS][HIDDEN_UNITS];

float sum_of_products(index_t row, index_t unit, index_t run) {
  float lhs[8], rhs[8], sum = 0.0;
  ${fetch_hidden_operands}
  UNROLL for (int i = 0; i < 8; ++i) sum = fma(lhs[i], rhs[i], sum);
  return sum;
}

// Applies the bias and the activation.
float activated(index_t row, index_t unit, float sum[1]) {
  float value[1];
  ${activate}
  return value[0];
}

void find_hidden_units() {
  const int thread = thread_index(), own = int(uint(thread) / HIDDEN_PARTS), part = int(uint(thread) % HIDDEN_PARTS);
  if (own < ROWS * HIDDEN_UNITS) {
    float sum = 0.0;
    [[dont_unroll]] for (int first = 0; first < INPUT_RUNS; first += RUNS_IN_FLIGHT * HIDDEN_PARTS) {
      UNROLL for (int i = 0; i < RUNS_IN_FLIGHT; ++i) {
        if (i * HIDDEN_PARTS >= INPUT_RUNS) continue;
        // Past the end it repeats the last run. Behind a branch, the loads would wait for each other.
        const int run = first + i * HIDDEN_PARTS + part;
        const float term = sum_of_products(own / HIDDEN_UNITS, own % HIDDEN_UNITS, min(run, INPUT_RUNS - 1));
        sum += run < INPUT_RUNS ? term : 0.0;
      }
    }
    hidden_parts[thread] = sum;
  }
  barrier();
  if (thread < ROWS * HIDDEN_UNITS) {
    const int row = thread / HIDDEN_UNITS, unit = thread % HIDDEN_UNITS;
    float sum[1] = float[1](0.0);
    for (int other = 0; other < HIDDEN_PARTS; ++other) sum[0] += hidden_parts[thread * HIDDEN_PARTS + other];
    hidden_units[row][unit] = activated(row, unit, sum);
  }
  barrier();
}

// The units from `first` on. Past the last one, any values will do.
float[8] hidden_run(int row, int first) {
  float units[8];
  UNROLL for (int i = 0; i < 8; ++i) units[i] = hidden_units[row][min(first + i, HIDDEN_UNITS - 1)];
  return units;
}
#else
void find_hidden_units() {}
#endif
