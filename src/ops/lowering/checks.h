// Checks on an operator's arguments that many lowerings make. `what` names the argument in the error.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "ops/lowering/call.h"

namespace pumice::ops {

std::optional<Value> optional_input(const Call& op, size_t input);

// An integer attribute that must be from 1 to 2^31 - 1. Without a fallback, the node must have it.
int64_t count_attribute(const Call& op, std::string_view attribute, int64_t fallback = 0);
// A list attribute that must have `count` entries, each at least `least`. If it is absent, all are `least`.
std::vector<int64_t> list_attribute(const Call& op, const char* name, size_t count, int64_t least);

// An input that lists sizes, each of which must be from 0 to 2^31 - 1.
Shape sizes_in(Call& op, size_t input, std::string_view what);

// `size / parts`. Rejects the node if there is a remainder.
Dim divide_evenly(Call& op, const Dim& size, const Dim& parts, std::string_view what);

void require_rank(const Value& x, int rank, std::string_view what);
void require_shape(Call& op, const Value& x, const Shape& shape, std::string_view what);
// Rejects an `x` with no elements, unless the `output` that is read from it has none either.
void require_elements(Call& op, const Value& x, const Shape& output, std::string_view what);

// Checks, in the shader, a position or a length that comes from data: the run fails unless it is in [0, extent). Unlike
// checked_index, it does not count a negative one from the end. The shader goes on with 0 in place of a bad value, so
// the caller must make sure that element 0 exists.
Dim checked_position(const Call& op, const Expr& position, const Dim& extent, std::string_view what);

}  // namespace pumice::ops
