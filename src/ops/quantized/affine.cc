#include "ops/quantized/affine.h"

#include <algorithm>

#include "ir/codes.h"
#include "ops/lowering/node_builder.h"
#include "ops/lowering/scalar_functions.h"

namespace pumice::ops {
namespace {

// Whether `x` is a constant whose elements are all equal. Quantisers write a zero point for each channel even if all
// are 0. Reading only the first makes it a literal, and the subtraction then folds away.
bool is_repeated_constant(const Value& x) {
  const ConstantPtr& contents = x.graph->tensors[x.id].contents;
  if (!contents || contents->bytes().empty()) return false;
  const std::span<const std::byte> bytes = contents->bytes();
  if (bit_size(x.type) < 8) return std::ranges::count(bytes, std::byte{0}) == std::ssize(bytes);
  return std::equal(bytes.begin() + byte_size(x.type), bytes.end(), bytes.begin());
}

}  // namespace

Expr code_at(const Formula& bytes, Index i, int bits) {
  const Dim place = i.back();
  i.back() = floor_div(place, 8 / bits);
  return bits == 8 ? bytes(i) : ir::code_in_byte(bits, bytes(i), place);
}

Expr centered(const Expr& code, const Expr& zero_point) {
  const DataType type = is_float(code.type()) ? code.type() : DataType::kInt32;
  return cast(code, type) - cast(zero_point, type);
}

Expr dequantized(const Expr& code, const Expr& zero_point, const Expr& scale) {
  return cast(centered(code, zero_point), DataType::kFloat32) * cast(scale, DataType::kFloat32);
}

Expr quantized(const Expr& scaled, const Expr& zero_point, DataType type) {
  const Expr offset = cast(zero_point, DataType::kFloat32);
  if (is_float(type)) return saturating_cast(scaled + offset, type);
  const auto codes = static_cast<double>(int64_t{1} << bit_size(type));
  const double low = is_unsigned(type) ? 0 : -codes / 2;
  const Expr nearest = ir::apply(Op::kRound, {scaled}) + offset;
  return cast(where(less(low, nearest) & !is_nan(nearest), minimum(nearest, low + codes - 1), low), type);
}

Formula broadcast_parameter(Call& op, const Value& parameter, const Shape& shape, int64_t axis) {
  Formula first = [=](const Index&) { return parameter(Index(parameter.rank())); };
  if (op.equals(element_count(parameter.shape), 1)) return first;
  if (parameter.rank() > 1) return op.broadcast_to(parameter, shape);
  const int along = op.axis(axis, static_cast<int>(shape.size()));
  op.unify(parameter.shape[0], shape[along], "the number of scales or zero points and the size of their axis");
  return is_repeated_constant(parameter) ? first : [=](const Index& i) { return parameter({i[along]}); };
}

Formula broadcast_parameter(Call& op, size_t input, const Shape& shape, int64_t axis) {
  return op.has_input(input) ? broadcast_parameter(op, op.input(input), shape, axis)
                             : [](const Index&) { return Expr(0); };
}

DynamicallyQuantized quantize_dynamically(Call& op, const Value& x) {
  // As ONNX defines it, the range includes 0. NaNs are ignored.
  const auto end_of_range = [&](Op extremum) {
    NodeBuilder node(op);
    const Expr element = x(node.reduce(x.shape));
    const Expr end = node.combine(extremum, where(is_nan(element), 0, element));
    return node.store(DataType::kFloat32, {}, ir::apply(extremum, {end, 0}))({});
  };
  const Expr low = end_of_range(Op::kMin);
  const Expr high = end_of_range(Op::kMax);
  Expr code_spacing = where(equal(low, high), 1, ir::apply(Op::kExactDiv, {high - low, 255}));
  const Value scale = op.map(DataType::kFloat32, {}, [&](const Index&) { return code_spacing; });
  const Value zero_point =
      op.map(DataType::kUint8, {}, [&](const Index&) { return quantized(-low / code_spacing, 0, DataType::kUint8); });
  const Value codes = op.map(DataType::kUint8, x.shape, [&](const Index& i) {
    return quantized(x(i) / scale({}), zero_point({}), DataType::kUint8);
  });
  return {codes, scale, zero_point};
}

}  // namespace pumice::ops
