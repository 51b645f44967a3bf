// The matrix product, for the operators that are built on it.
#pragma once

#include "ops/call.h"

namespace pumice::ops {

// As MatMul defines it: batches broadcast, and a vector has no row, or no column.
Value matmul(Call& op, const Value& a, const Value& b);

}  // namespace pumice::ops
