#include "ops/attention/kv_quantization.h"

#include "ops/lowering/checks.h"
#include "ops/lowering/scalar_functions.h"
#include "ops/quantized/affine.h"

namespace pumice::ops {
namespace {

constexpr int kFourBitZero = 8;

// Halves round away from zero.
Expr nearest_integer(const Expr& x, int lowest, int highest) {
  const Expr clamped = clamp(where(is_nan(x), 0, x), lowest, highest);
  const Expr whole = cast(clamped, DataType::kInt32);
  return whole + cast(2 * (clamped - cast(whole, x.type())), DataType::kInt32);
}

}  // namespace

KvQuantization::KvQuantization(Call& op, const Value& fresh, size_t past, size_t scale, const char* mode_attribute)
    : op_(op), real_(fresh.type) {
  const std::string mode = op.text(mode_attribute, "NONE");
  if (mode == "NONE") return;
  op.require(mode == "PER_TENSOR" || mode == "PER_CHANNEL", "{} '{}' is unknown", mode_attribute, mode);
  const int64_t bits = op.integer("kv_cache_bit_width", 0);
  code_ = op.has_input(past) ? op.input(past).type : bits == 4 ? DataType::kUint8 : DataType::kInt8;
  op.require(
      bits == 4 ? code_ == DataType::kUint8 : bits == 8 && (code_ == DataType::kInt8 || code_ == DataType::kFloat8E4M3),
      "a cache of {} does not suit a kv_cache_bit_width of {}", name_of(code_), bits);

  const Value& scales = op.input(scale);
  const Shape channels = mode == "PER_TENSOR" ? Shape{1, 1} : Shape{fresh.shape[1], fresh.shape[3]};
  op.unify(element_count(scales.shape), element_count(channels), "the number of scales and that which the mode needs");
  scale_ = [=](const Index& i) {
    return scales(unflatten(mode == "PER_TENSOR" ? 0 : flatten({i[1], i[3]}, channels), scales.shape));
  };
}

Value KvQuantization::encode(const Value& values) const {
  if (!scale_) return values;
  const auto scaled = [&](const Index& i) {
    return values(i) * where(equal(scale_(i), 0), 1, ir::apply(Op::kExactDiv, {1, scale_(i)}));
  };
  if (is_float(code_))
    return op_.map(code_, values.shape, [&](const Index& i) { return saturating_cast(scaled(i), code_); });
  if (code_ == DataType::kInt8)
    return op_.map(code_, values.shape, [&](const Index& i) { return nearest_integer(scaled(i), INT8_MIN, INT8_MAX); });

  const Shape shape = join(slice(values.shape, 0, 3), {divide_evenly(op_, values.shape[3], 2, "the head size")});
  return op_.map(code_, shape, [&](const Index& i) {
    const auto code = [&](int place) {
      return nearest_integer(scaled({i[0], i[1], i[2], 2 * i[3] + place}), -kFourBitZero, kFourBitZero - 1) +
             kFourBitZero;
    };
    return code(0) | code(1) << 4;
  });
}

Value KvQuantization::decode(const Value& codes) const {
  if (!scale_) return codes;
  if (code_ != DataType::kUint8)
    return op_.map(real_, codes.shape, [&](const Index& i) { return dequantized(codes(i), 0, scale_(i)); });
  return op_.map(real_, join(slice(codes.shape, 0, 3), {2 * codes.shape[3]}),
                 [&](const Index& i) { return dequantized(code_at(codes, i, 4), kFourBitZero, scale_(i)); });
}

}  // namespace pumice::ops
