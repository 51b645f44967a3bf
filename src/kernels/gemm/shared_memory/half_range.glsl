// Tells whether a workgroup's partial sums in fp16 stayed within fp16's range.
//
// An overflow leaves an infinity or a NaN in the sums. An underflow leaves no trace, since a product that was lost
// looks like a zero. So it is foreseen from the operands: the peak of every row of lhs, times that of every column of
// rhs, must be large enough. Rows and columns of zeros are left out, since they lose nothing. The peaks may also fail
// to meet along K, so the sums of the tile must not all be tiny either.

// From these on, rounding to a multiple of 2^-24 costs little more than rounding to 11 bits does.
const float LEAST_PRODUCT_OF_PEAKS = 1.0 / 8192.0, LEAST_MEAN_SUM = 1.0 / 2048.0;
const uint NO_PEAK = 0xffffu;

// The bits of the least peaks of lhs and of rhs, which order as the halves do, and two flags.
shared uint findings[4];
const int LHS_PEAK = 0, RHS_PEAK = 1, HAS_LARGE_SUMS = 2, HAS_OVERFLOWED = 3;

// Of each chunk that this thread fetches, over all K tiles. It stays in one row or column.
uint lhs_peaks[OWN_LHS], rhs_peaks[OWN_RHS];

// Before the main loop's first barrier.
void start_range_check() {
  UNROLL for (int i = 0; i < OWN_LHS; ++i) lhs_peaks[i] = 0u;
  UNROLL for (int i = 0; i < OWN_RHS; ++i) rhs_peaks[i] = 0u;
  if (thread_index() == 0) findings = uint[4](NO_PEAK, NO_PEAK, 0u, 0u);
}

uint raised(uint peaks, uvec4 chunk) {
  UNROLL for (int pair = 0; pair < 4; ++pair) {
    peaks = packFloat2x16(max(unpackFloat2x16(peaks), abs(unpackFloat2x16(chunk[pair]))));
  }
  return peaks;
}

// After each fetch.
void note_peaks() {
  UNROLL for (int i = 0; i < OWN_LHS; ++i) lhs_peaks[i] = raised(lhs_peaks[i], next_lhs[i]);
  UNROLL for (int i = 0; i < OWN_RHS; ++i) rhs_peaks[i] = raised(rhs_peaks[i], next_rhs[i]);
}

uvec4 as_chunk(uint peaks) { return uvec4(max(peaks & 0xffffu, peaks >> 16)); }

// The lines of rhs follow those of lhs, and are as wide.
void note_peak_of_line(int line) {
  const int first = padded(line * LHS_WIDTH, LHS_WIDTH);
  uint peak = 0u;
  UNROLL for (int along = 0; along < LHS_WIDTH; ++along) peak = max(peak, tiles[first + along].x);
  if (peak != 0u) atomicMin(findings[line < LHS_LINES ? LHS_PEAK : RHS_PEAK], peak);
}

#define RAISE(flag) atomicStore(findings[flag], 1u, gl_ScopeWorkgroup, 0, gl_SemanticsRelaxed)

// Given the mean magnitude of this thread's sums. All threads get the same answer.
bool stayed_in_range(float mean_sum) {
  if (!is_finite(mean_sum)) RAISE(HAS_OVERFLOWED);
  if (mean_sum >= LEAST_MEAN_SUM) RAISE(HAS_LARGE_SUMS);

  // Each peak takes its chunk's place in shared memory.
  UNROLL for (int i = 0; i < OWN_LHS; ++i) next_lhs[i] = as_chunk(lhs_peaks[i]);
  UNROLL for (int i = 0; i < OWN_RHS; ++i) next_rhs[i] = as_chunk(rhs_peaks[i]);
  store_k_tile();
  barrier();
  FOR_OWN((LHS_LINES + RHS_LINES), 1, note_peak_of_line(line))
  barrier();

  const uint found[4] = findings;
  const vec2 peaks = vec2(unpackFloat2x16(found[LHS_PEAK] | found[RHS_PEAK] << 16));
  const bool is_all_zeros = max(found[LHS_PEAK], found[RHS_PEAK]) == NO_PEAK;
  const bool is_large = peaks.x * peaks.y >= LEAST_PRODUCT_OF_PEAKS && found[HAS_LARGE_SUMS] != 0u;
  return found[HAS_OVERFLOWED] == 0u && (is_all_zeros || is_large);
}
