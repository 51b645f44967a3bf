// Binary search inside a shader.
#pragma once

#include <functional>

#include "ops/lowering/call.h"

namespace pumice::ops {

// As std::partition_point: the number of indices in [0, length) that pass `test`, given that all which pass come
// before all which fail. The result is an int32. `length` may vary from thread to thread, and `most` is an upper bound
// on it that the host knows.
Expr partition_point(Call& op, const Dim& length, const Dim& most, const std::function<Expr(const Dim&)>& test);

}  // namespace pumice::ops
