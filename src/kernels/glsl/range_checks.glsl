
// Notices when a value does not survive being narrowed to fp16.
//
// Each thread keeps the peak of the finite magnitudes that it narrows, at two integer instructions for each, and raises
// one flag for it at its end. From the flags of all threads the host learns how large the whole tensor's peak is.
layout(buffer_reference, std430) writeonly buffer RangeFlags { uint raised[][4]; };  // Mirrors shader.h.
const int SUBNORMAL = 0, NORMAL = 1, LARGE = 2, OVERFLOWED = 3;

uint peaks[RANGE_CHECKS];

// Ordered as finite magnitudes are. Infinity and NaN wrap round to below zero's: narrowing does them no harm.
uint rank_of(float x) { return (floatBitsToUint(x) << 1) + 0x01000000u; }

float narrowed(int check, float x) {
  peaks[check] = max(peaks[check], rank_of(x));
  return SATURATES != 0 && rank_of(x) > rank_of(65504.0) ? (x < 0.0 ? -65504.0 : 65504.0) : x;
}

void raise_flag(int check, int flag) { RangeFlags(RANGE_FLAGS).raised[check][flag] = 1u; }

// Nearly every thread's peak is NORMAL, and so many stores to one word would take turns. So only 8 to 16 workgroups,
// spread over the grid, report that. If they all miss it, a tensor is widened that need not have been.
bool reports_normal_peaks() {
#ifdef SCRATCH
  return true;  // Which of a tile's workgroups stores it varies from run to run, and there are few.
#else
  const uint group = uint(group_index());
  const int spacing = max(findMSB(gl_NumWorkGroups.x * gl_NumWorkGroups.y) - 3, 0);
  return ((group + 37u * (group >> spacing)) & ((1u << spacing) - 1)) == 0;
#endif
}

void compute();

void main() {
  UNROLL for (int check = 0; check < RANGE_CHECKS; ++check) peaks[check] = 0u;
  compute();
  UNROLL for (int check = 0; check < RANGE_CHECKS; ++check) {
    const uint peak = peaks[check];
    const int flag = int(peak >= rank_of(1.0 / 16384.0)) + int(peak >= rank_of(16384.0)) + int(peak >= rank_of(65520.0));
    if (peak > rank_of(0.0) && (flag != NORMAL || reports_normal_peaks())) raise_flag(check, flag);
  }
}

// The skeleton follows, and runs inside the function above.
#define main compute
