// A kernel's GLSL, and the parameters that it takes.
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
    kScratch,      // The address of the dispatch's working memory.
    kCounters,     // The address of its counters. They are zero, and the shader leaves them so.
    kFaultRecord,  // The address of the run's FaultRecord.
    kRangeFlags,   // The address of a RangeFlags for each of the shader's range checks. They start as zeros.
    kSite,         // A number, not 0, that stands for `site` in that record.
    kValue,        // `value`. An integer is sign-extended.
    kSize,         // The same, where `value` is just `size`, which is quicker to evaluate.
    kReciprocal,   // reciprocal_of(`size`).
  };
  Kind kind{};
  ir::TensorId tensor = -1;
  ir::Dim size;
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

// A multiplier and a shift that divide any number below 2^31 by `divisor`, for `quotient` in prelude.glsl.
uint64_t reciprocal_of(int64_t divisor);

}  // namespace pumice::kernels
