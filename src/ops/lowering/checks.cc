#include "ops/lowering/checks.h"

namespace pumice::ops {

std::optional<Value> optional_input(const Call& op, size_t input) {
  return op.has_input(input) ? std::optional(op.input(input)) : std::nullopt;
}

int64_t count_attribute(const Call& op, std::string_view attribute, int64_t fallback) {
  const int64_t count = fallback == 0 ? op.get<int64_t>(attribute) : op.integer(attribute, fallback);
  op.require(count >= 1 && count <= INT32_MAX, "{} is {}", attribute, count);
  return count;
}

std::vector<int64_t> list_attribute(const Call& op, const char* name, size_t count, int64_t least) {
  auto values = op.find<std::vector<int64_t>>(name).value_or(std::vector<int64_t>{});
  if (values.empty()) values.assign(count, least);
  op.require(values.size() == count, "{} has {} entries, not {}", name, values.size(), count);
  for (const int64_t value : values) op.require(value >= least && value <= INT32_MAX, "{} contains {}", name, value);
  return values;
}

Shape sizes_in(Call& op, size_t input, std::string_view what) {
  Shape sizes = op.host_sizes(input);
  for (Dim& size : sizes) {
    op.require(op.at_most(0, size) && op.at_most(size, INT32_MAX), "{} contains {}", what, op.value_of(size));
    size = max(size, 0);
  }
  return sizes;
}

Dim divide_evenly(Call& op, const Dim& size, const Dim& parts, std::string_view what) {
  const Dim part = floor_div(size, parts);
  op.require(op.at_most(1, parts) && op.equals(part * parts, size), "{}, {}, does not divide by {}", what,
             op.value_of(size), op.value_of(parts));
  return part;
}

void require_rank(const Value& x, int rank, std::string_view what) {
  Call::require(x.rank() == rank, "{} must have rank {}", what, rank);
}

void require_shape(Call& op, const Value& x, const Shape& shape, std::string_view what) {
  require_rank(x, static_cast<int>(shape.size()), what);
  for (int axis = 0; axis < x.rank(); ++axis) {
    op.unify(x.shape[axis], shape[axis], fmt::format("axis {} of {} and the size that it must have", axis, what));
  }
}

void require_elements(Call& op, const Value& x, const Shape& output, std::string_view what) {
  op.require(op.at_most(1, element_count(x.shape)) || op.equals(element_count(output), 0), "{} is empty", what);
}

Dim checked_position(const Call& op, const Expr& position, const Dim& extent, std::string_view what) {
  const Expr at = cast(position, DataType::kInt64);
  // checked_index would count a negative position from the end, so it is first moved down far enough to fail the check.
  const Expr unwrapped = where(less(at, 0), at - Expr::size(extent), at);
  return checked_index(unwrapped, extent, fmt::format("{}, in {}", op.site(), what));
}

}  // namespace pumice::ops
