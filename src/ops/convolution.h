// Convolution, for the operators that are built on it.
#pragma once

#include <optional>

#include "ops/call.h"

namespace pumice::ops {

// As Conv defines it, with the attributes of `op`.
Value convolve(Call& op, const Value& x, const Value& weight, const std::optional<Value>& bias);

}  // namespace pumice::ops
