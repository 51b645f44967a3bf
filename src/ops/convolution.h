// Convolution, for the operators that are built on it.
#pragma once

#include <optional>

#include "ops/call.h"

namespace pumice::ops {

// Both check the attributes and the ranks against the weights.
int64_t groups_of(const Call& op, const Value& x, const Value& weight);
Shape filter_shape(Call& op, const Value& weight);

// As Conv defines it, with the attributes of `op`.
Value convolve(Call& op, const Value& x, const Value& weight, const std::optional<Value>& bias);

}  // namespace pumice::ops
