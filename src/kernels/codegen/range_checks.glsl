
// Notices when a value does not survive being narrowed to fp16.
//
// Each thread keeps the peak of the magnitudes that it narrows, and raises at most one flag for it at its end. From the
// flags of all threads the host learns how large the whole tensor's peak is.
#pragma parameter int RANGE_CHECKS
#pragma parameter address RANGE_FLAGS
#pragma parameter bool SATURATES

layout(buffer_reference, std430) writeonly buffer RangeFlags { uint raised[][6]; };  // As in src/program.
const int SUBNORMAL = 0, NORMAL = 1, LARGE = 2, OVERFLOWED = 3, INFINITE = 4, CANCELLED = 5;
const float LEAST_NORMAL = 1.0 / 16384.0, LEAST_LARGE = 16384.0, LEAST_OVERFLOWED = 65520.0;

float peaks[RANGE_CHECKS];

spirv_instruction(set = "GLSL.std.450", id = 80) float max_ignoring_nan(float a, float b);  // NMax

// Notes a value on its way to fp16. That is one instruction, but an infinity then hides the finite peak. A program that
// SATURATES spends a few more to leave infinities out of the peak, and to clamp what would overflow.
float narrowed(int check, float x) {
  const float magnitude = SATURATES == 0 || is_finite(x) ? abs(x) : 0.0;
  peaks[check] = max_ignoring_nan(peaks[check], magnitude);
  return SATURATES != 0 && magnitude > 65504.0 ? (x < 0.0 ? -65504.0 : 65504.0) : x;
}

void raise_flag(int check, int flag) { RangeFlags(RANGE_FLAGS).raised[check][flag] = 1u; }

// Nearly every thread's peak is NORMAL, and so many stores to one word would be serialised. So only about eight
// workgroups report that, spread over the grid by Fibonacci hashing. If they all miss it, a tensor is widened without
// need.
bool reports_normal_peaks() {
#ifdef SCRATCH
  return true;  // Which of a tile's workgroups stores it varies from run to run, and there are few.
#else
  uint slot, unused;
  umulExtended(uint(group_index()) * 0x9e3779b9u, gl_NumWorkGroups.x * gl_NumWorkGroups.y, slot, unused);
  return slot < 8;
#endif
}

void compute();

void main() {
  UNROLL for (int check = 0; check < RANGE_CHECKS; ++check) peaks[check] = 0.0;
  compute();
  UNROLL for (int check = 0; check < RANGE_CHECKS; ++check) {
    const float peak = peaks[check];
    if (peak >= LEAST_NORMAL && peak < LEAST_LARGE) {
      if (reports_normal_peaks()) raise_flag(check, NORMAL);
    } else if (peak > 0.0) {
      raise_flag(check, peak < LEAST_NORMAL ? SUBNORMAL
                        : peak < LEAST_OVERFLOWED ? LARGE
                        : is_finite(peak) ? OVERFLOWED
                        : INFINITE);
    }
  }
}

// The skeleton follows, and runs inside the function above.
#define main compute
