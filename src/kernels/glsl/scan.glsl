// Scan: a workgroup for each row. It takes THREADS elements at a time, and carries their total to the next.
layout(local_size_x = THREADS) in;

shared Sum sums[THREADS];

void main() {
  const index_t row = group_index();
  if (row >= ROWS) return;
  const int thread = thread_index();

  Sum carried = Sum(0);
  for (index_t first = 0; first < LENGTH; first += THREADS) {
    const index_t place = first + thread;
    Sum element[1] = {Sum(0)};
    if (place < LENGTH) {
      ${load}
    }

    // After each round a thread has the sum of twice as many elements.
    Sum sum[1] = element;
    for (int reach = 1; reach < THREADS; reach *= 2) {
      sums[thread] = sum[0];
      barrier();
      if (thread >= reach) sum[0] += sums[thread - reach];
      barrier();
    }
    sum[0] += carried;
    if (thread == THREADS - 1) sums[0] = sum[0];
    barrier();
    carried = sums[0];
    barrier();

    if (place < LENGTH) {
      ${store}
    }
  }
}
