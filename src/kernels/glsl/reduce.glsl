// Reduce: SLICES threads share a row, and take its places in turn.
//
// With ALONG_ROW a vector holds neighbouring places of one row, as in a softmax. Otherwise it holds one place of
// neighbouring rows, as in pooling with channels last. Either way neighbouring threads read neighbouring memory.
layout(local_size_x = THREADS) in;

const int GROUP_ROWS = THREADS / SLICES;
const int RESULTS = ALONG_ROW != 0 ? 1 : LANES;
const int SLICE_STRIDE = ALONG_ROW != 0 ? 1 : GROUP_ROWS;  // From a thread to the next of its row.
const int SHUFFLED_SLICES = clamp(SUBGROUP_SIZE / SLICE_STRIDE, 1, SLICES);  // Those within one subgroup.
const int PARTIALS = SLICES / SHUFFLED_SLICES;
const int PARTIAL_STRIDE = GROUP_ROWS * RESULTS;
const int LAST_PARTIALS = min(PARTIALS, 32 / RESULTS);  // Every thread reads these. More are first combined in pairs.

#if UNROLLED_TURNS
#define FOR_EACH_PLACE                                                          \
  UNROLL for (int turn = 0; turn < UNROLLED_TURNS; ++turn)                      \
    if ((turn + 1) * SLICES <= LENGTH || turn * SLICES + slice < LENGTH)
#else
#define FOR_EACH_PLACE for (index_t turn = 0; turn * SLICES + slice < LENGTH; ++turn)
#endif

int row_in_group() { return ALONG_ROW != 0 ? int(uint(thread_index()) / SLICES) : int(uint(thread_index()) % GROUP_ROWS); }

// What the first step has computed, for the later ones.
${cache}
${steps}
void main() {
  const int slice = ALONG_ROW != 0 ? int(uint(thread_index()) % SLICES) : int(uint(thread_index()) / GROUP_ROWS);
  // Surplus threads repeat the last row, since they must reach the barriers.
  const index_t own_row = group_index() * GROUP_ROWS + row_in_group();
  const index_t row = min(own_row, ROWS - 1);
  ${run_steps}
  if (own_row >= ROWS) return;
#ifdef MEAN_CHECK
  // A norm of halves, whose steps sum the row and its squared deviations. With a mean of 64 deviations, only 5 of their
  // 11 bits tell the elements apart. A constant row counts too, since it may have been rounded to that.
  UNROLL for (int i = 0; i < RESULTS; ++i) {
    const float mean = abs(result0[i]) * (1.0 / float(ROW_LENGTH)), variance = result1[i] * (1.0 / float(ROW_LENGTH));
    if (mean * mean > 4096.0 * variance) raise_flag(MEAN_CHECK, CANCELLED);
  }
#endif
#if SPREADS
  FOR_EACH_PLACE {
    const index_t place = turn * SLICES + slice;
#else
  if (slice == 0) {
#endif
    ${store}
  }
}
