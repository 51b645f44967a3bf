// Checks on an operator's arguments that many lowerings make. `what` names the argument in the error.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "ops/call.h"

namespace pumice::ops {

std::optional<Value> optional_input(const Call& op, size_t input);

// An attribute that counts something, from 1 up. Without a fallback it is required.
int64_t count_attribute(const Call& op, std::string_view attribute, int64_t fallback = 0);
// An attribute with `count` entries of at least `least`, which is also their default.
std::vector<int64_t> list_attribute(const Call& op, const char* name, size_t count, int64_t least);

Dim divide_evenly(Call& op, const Dim& size, const Dim& parts, std::string_view what);

void require_rank(const Value& x, int rank, std::string_view what);
void require_shape(Call& op, const Value& x, const Shape& shape, std::string_view what);
// Rejects an `x` with no elements, unless the `output` that is read from it has none either.
void require_elements(Call& op, const Value& x, const Shape& output, std::string_view what);

// For a place or a length that comes from data. Unlike ONNX's indices it does not count from the end: the run fails
// unless it is in [0, extent). A failed check gives 0, so the caller must see to it that element 0 exists.
Dim checked_position(const Call& op, const Expr& position, const Dim& extent, std::string_view what);

}  // namespace pumice::ops
