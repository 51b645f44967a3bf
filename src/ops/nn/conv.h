// Convolution, for the operators that are built on it.
#pragma once

#include <optional>

#include "ops/lowering/call.h"

namespace pumice::ops {

// The attribute `group`, after a check that the input and the weights have the same rank.
int64_t groups_of(const Call& op, const Value& x, const Value& weight);
// The spatial sizes of the weights, after a check that the attribute `kernel_shape` agrees.
Shape filter_shape(Call& op, const Value& weight);
// The bias of `channel`, or 0 if there is none. It must have `channels` entries.
Expr bias_at(Call& op, const std::optional<Value>& bias, const Dim& channel, const Dim& channels);

// What Conv computes for these operands, with the attributes of `op`.
Value convolve(Call& op, const Value& x, const Value& weight, const std::optional<Value>& bias);

}  // namespace pumice::ops
