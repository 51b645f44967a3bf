// An inclusive prefix scan in shared memory (Hillis and Steele, 1986). ROW_THREADS threads share a row. They scan that
// many elements at a time, and carry the total on to the next.
#pragma parameter int THREADS, ROW_THREADS
#pragma parameter size ROWS, LENGTH
#pragma parameter text Sum, IDENTITY  // The type of the elements, and the value that `combine` changes nothing with.

layout(local_size_x = THREADS) in;

shared Sum sums[THREADS];

Sum combine(Sum a, Sum b) { return ${combine}; }

void main() {
  const int thread = thread_index();
  const int row_thread = thread % ROW_THREADS;
  const index_t row = group_index() * (THREADS / ROW_THREADS) + thread / ROW_THREADS;

  Sum carried = IDENTITY;
  for (index_t first = 0; first < LENGTH; first += ROW_THREADS) {
    const index_t place = first + row_thread;
    const bool is_inside = row < ROWS && place < LENGTH;
    Sum sum[1] = {IDENTITY};
    if (is_inside) {
      ${load}
    }

    // After each iteration a thread has combined twice as many elements.
    for (int reach = 1; reach < ROW_THREADS; reach *= 2) {
      sums[thread] = sum[0];
      barrier();
      if (row_thread >= reach) sum[0] = combine(sums[thread - reach], sum[0]);
      barrier();
    }
    sums[thread] = sum[0] = combine(carried, sum[0]);
    barrier();
    carried = sums[thread - row_thread + ROW_THREADS - 1];
    barrier();

    if (is_inside) {
      ${store}
    }
  }
}
