// Scan: SLICES threads share a row. They take that many elements at a time, and carry their total to the next.
layout(local_size_x = THREADS) in;

shared Sum sums[THREADS];

Sum combine(Sum a, Sum b) { return ${combine}; }

void main() {
  const int thread = thread_index();
  const int slice = thread % SLICES;
  const index_t row = group_index() * (THREADS / SLICES) + thread / SLICES;

  Sum carried = IDENTITY;
  for (index_t first = 0; first < LENGTH; first += SLICES) {
    const index_t place = first + slice;
    const bool is_inside = row < ROWS && place < LENGTH;
    Sum sum[1] = {IDENTITY};
    if (is_inside) {
      ${load}
    }

    // After each round a thread has combined twice as many elements.
    for (int reach = 1; reach < SLICES; reach *= 2) {
      sums[thread] = sum[0];
      barrier();
      if (slice >= reach) sum[0] = combine(sums[thread - reach], sum[0]);
      barrier();
    }
    sums[thread] = sum[0] = combine(carried, sum[0]);
    barrier();
    carried = sums[thread - slice + SLICES - 1];
    barrier();

    if (is_inside) {
      ${store}
    }
  }
}
