// Running totals, and the search that finds a place in them.
#pragma once

#include <functional>

#include "ops/call.h"

namespace pumice::ops {

// At each index, `element` combined over the indices up to it along `axis`. Any length is spread over the device.
Value running(Call& op, Op combine, DataType type, const Shape& shape, int axis, const Formula& element);

// How many places from 0 up to `length` pass `test`, given that those which do come first. A binary search, as an
// int32. `most` is uniform, and at least `length`.
Expr count_leading(Call& op, const Dim& length, const Dim& most, const std::function<Expr(const Dim&)>& test);

}  // namespace pumice::ops
