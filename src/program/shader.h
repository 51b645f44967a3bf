// A kernel's GLSL, and what the runtime must pass to it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace pumice::kernels {

struct Parameter {
  enum class Kind : uint8_t {
    kAddress,      // Of `tensor`.
    kAddressSlot,  // Where the address of `tensor`, an input or output, stands. It changes from run to run.
    kScratch,      // The address of the launch's working memory.
    kCounters,     // The address of its counters. They are zero, and the shader leaves them so.
    kFaultRecord,  // The address of the run's FaultRecord.
    kRangeFlags,   // The address of a RangeFlags for each of the shader's range checks. They start as zeros.
    kSite,         // A number, not 0, that stands for `site` in that record.
    kValue,        // `value`. An integer is sign-extended.
    kReciprocal,   // reciprocal_of(`value`).
  };
  Kind kind{};
  ir::TensorId tensor = -1;
  ir::Expr value;
  std::string site;

  friend bool operator==(const Parameter&, const Parameter&) = default;
};

struct Shader {
  std::string source;
  std::vector<Parameter> parameters;  // 8 bytes each.
  bool spills_parameters = false;     // They are in a buffer, and its address is the only push constant.
  int subgroup_size = 0;              // 0 if any will do.
  bool uses_matrix_units = false;
  std::vector<ir::Narrowings> range_checks;  // What each would prove wrong.
};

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

// A multiplier and a shift that divide any number below 2^31 by `divisor`, for `quotient` in prelude.glsl.
uint64_t reciprocal_of(int64_t divisor);

}  // namespace pumice::kernels
