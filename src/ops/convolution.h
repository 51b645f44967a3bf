// Convolution, for the operators that are built on it.
#pragma once

#include <optional>

#include "ops/call.h"

namespace pumice::ops {

// Both check the attributes and the ranks against the weights.
int64_t groups_of(const Call& op, const Value& x, const Value& weight);
Shape filter_shape(Call& op, const Value& weight);
// The bias of one of `channels`, or 0 if there is none.
Expr bias_at(Call& op, const std::optional<Value>& bias, const Dim& channel, const Dim& channels);

// As Conv defines it, with the attributes of `op`.
Value convolve(Call& op, const Value& x, const Value& weight, const std::optional<Value>& bias);
// ConvTranspose, of the inputs of `op`.
Value convolve_transposed(Call& op);

}  // namespace pumice::ops
