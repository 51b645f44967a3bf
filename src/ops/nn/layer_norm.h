// LayerNorm and RMSNorm, for the operators that contain one.
#pragma once

#include <optional>

#include "ops/lowering/call.h"

namespace pumice::ops {

struct LayerNorm {
  int axis = 0;         // A row is this axis and those after it.
  bool centres = true;  // Whether the mean is subtracted. RMSNorm does not.
  float epsilon = 0;
  Value scale;
  std::optional<Value> bias;
  DataType statistics_type = DataType::kFloat32;
};

struct Normalized {
  Value y;  // Has the type of the scale.
  Value mean;
  Value inverse_deviation;
};

Normalized normalize_rows(Call& op, const Value& x, const LayerNorm& norm);

}  // namespace pumice::ops
