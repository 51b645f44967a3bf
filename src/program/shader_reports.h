// What shaders report to the host about a run. The layouts are those of the GLSL in kernels/codegen.
#pragma once

#include <cstdint>

namespace pumice::program {

// Whether the peak of some thread's narrowed values was of each size. Mirrors range_checks.glsl.
struct RangeFlags {
  uint32_t subnormal = 0;
  uint32_t normal = 0;
  uint32_t large = 0;  // Within a factor of four of overflowing.
  uint32_t overflowed = 0;
  uint32_t infinite = 0;   // Before it was narrowed. That is no fault, but may hide an overflow.
  uint32_t cancelled = 0;  // Not of a peak: a norm took off a mean that left too few digits.
};

// The first index that was out of range in a run. Mirrors prelude.glsl.
struct FaultRecord {
  uint32_t site = 0;
  int64_t index = 0;
  int64_t extent = 0;
};

}  // namespace pumice::program
