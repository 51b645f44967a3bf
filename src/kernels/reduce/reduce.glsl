// Row reductions: softmax, norms, GEMV, and the windows that stencil.glsl leaves. ROW_THREADS threads share a row, and its
// places are dealt out to them in turn. They combine their parts by a tree of shuffles, and then through shared memory
// (Harris, "Optimizing Parallel Reduction in CUDA", 2007).
//
// With ALONG_ROW a vector holds neighbouring places of one row, as in a softmax. Otherwise it holds one place of
// neighbouring rows, as in pooling with channels last. Either way loads are coalesced.
#pragma parameter int THREADS, ROW_THREADS
#pragma parameter int COMPONENTS           // Of a vector.
#pragma parameter bool ALONG_ROW
#pragma parameter bool SPREADS             // It stores at every place of the row, not once for the row.
#pragma parameter int UNROLLED             // The iterations of a thread's loop over its row, or 0 to keep the loop.
#pragma parameter size ROWS, LENGTH        // Whichever the vectors run along is counted in vectors.
#pragma parameter optional int MEAN_CHECK  // The range check that reports a row whose mean is too large.
#pragma parameter optional size ROW_LENGTH  // For that check, in elements.

layout(local_size_x = THREADS) in;

const int GROUP_ROWS = THREADS / ROW_THREADS;
const int RESULTS = ALONG_ROW != 0 ? 1 : COMPONENTS;
const int THREAD_STRIDE = ALONG_ROW != 0 ? 1 : GROUP_ROWS;  // From a thread to the next of its row.
const int SHUFFLED_THREADS = clamp(SUBGROUP_SIZE / THREAD_STRIDE, 1, ROW_THREADS);  // Those within one subgroup.
const int PARTIALS = ROW_THREADS / SHUFFLED_THREADS;
const int PARTIAL_STRIDE = GROUP_ROWS * RESULTS;
const int LAST_PARTIALS = min(PARTIALS, 32 / RESULTS);  // Every thread reads this many. More first go through a tree.

#if UNROLLED
#define FOR_EACH_PLACE                                                          \
  UNROLL for (int iteration = 0; iteration < UNROLLED; ++iteration)                      \
    if ((iteration + 1) * ROW_THREADS <= LENGTH || iteration * ROW_THREADS + row_thread < LENGTH)
#else
#define FOR_EACH_PLACE for (index_t iteration = 0; iteration * ROW_THREADS + row_thread < LENGTH; ++iteration)
#endif

int row_in_group() {
  return ALONG_ROW != 0 ? int(uint(thread_index()) / ROW_THREADS) : int(uint(thread_index()) % GROUP_ROWS);
}

// The registers in which the first reduction keeps the row for the later ones.
${cache}
${reductions}
void main() {
  const int row_thread =
      ALONG_ROW != 0 ? int(uint(thread_index()) % ROW_THREADS) : int(uint(thread_index()) / GROUP_ROWS);
  // Threads past the end repeat the last row, since they must reach the barriers.
  const index_t own_row = group_index() * GROUP_ROWS + row_in_group();
  const index_t row = min(own_row, ROWS - 1);
  ${run_reductions}
  if (own_row >= ROWS) return;
#ifdef MEAN_CHECK
  // A norm of halves, whose reductions sum the row and its squared deviations. With a mean of 64 deviations, only 5 of
  // their 11 bits tell the elements apart. A constant row counts too, since it may have been rounded to that.
  UNROLL for (int i = 0; i < RESULTS; ++i) {
    const float mean = abs(result0[i]) * (1.0 / float(ROW_LENGTH)), variance = result1[i] * (1.0 / float(ROW_LENGTH));
    if (mean * mean > 4096.0 * variance) raise_flag(MEAN_CHECK, CANCELLED);
  }
#endif
#if SPREADS
  FOR_EACH_PLACE {
    const index_t place = iteration * ROW_THREADS + row_thread;
#else
  if (row_thread == 0) {
#endif
    ${store}
  }
}
