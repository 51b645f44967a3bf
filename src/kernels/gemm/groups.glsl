// Grouped GEMM. The grid covers the most rows that an entry of the batch may have, and a workgroup leaves at once if
// its own entry has fewer.
#pragma parameter bool IS_GROUPED
#pragma parameter size BATCH  // The entries that the grid covers.

index_t batch;

int listed_entry() {
  int value[1];
  ${listed_entry}
  return value[0];
}

int rows_of_entry() {
  int value[1];
  ${rows_of_entry}
  return value[0];
}

// Sets `batch`. False if the workgroup has nothing to do.
bool find_own_entry(index_t place_in_grid, index_t first_row) {
  batch = place_in_grid;
  if (batch >= BATCH) return false;
#if IS_GROUPED
  batch = listed_entry();
  if (first_row >= rows_of_entry()) return false;
#endif
  return true;
}
