#include "ir/codes.h"

#include <cmath>
#include <optional>

#include "base/error.h"

namespace pumice::ir {
namespace {

using enum DataType;

constexpr int kFloatMantissa = 23;
constexpr int kFloatBias = 127;
constexpr uint32_t kFloatInfinity = 0x7f800000;
constexpr uint32_t kFloatNan = 0x7fc00000;

// A sign, an exponent and a mantissa, with subnormals.
struct Format {
  enum class Specials : uint8_t {
    kIeee,            // Infinity follows the largest number, and NaNs follow that.
    kLastIsNan,       // No infinity.
    kMinusZeroIsNan,  // No infinity and no -0.
    kNone,            // Overflow saturates.
  };
  int mantissa = 0;
  int bias = 0;
  uint32_t largest = 0;  // The code of the largest finite value.
  Specials specials{};

  int dropped() const { return kFloatMantissa - mantissa; }
  uint32_t rebias() const { return static_cast<uint32_t>(kFloatBias - bias) << kFloatMantissa; }
  double subnormal_step() const { return std::ldexp(1.0, 1 - bias - mantissa); }
};
using Specials = Format::Specials;

Format format_of(DataType type) {
  switch (type) {
    case kFloat4E2M1: return {1, 1, 0x7, Specials::kNone};
    case kFloat8E4M3: return {3, 7, 0x7e, Specials::kLastIsNan};
    case kFloat8E4M3Uz: return {3, 8, 0x7f, Specials::kMinusZeroIsNan};
    case kFloat8E5M2: return {2, 15, 0x7b, Specials::kIeee};
    case kFloat8E5M2Uz: return {2, 16, 0x7f, Specials::kMinusZeroIsNan};
    case kBfloat16: return {7, 127, 0x7f7f, Specials::kIeee};
    case kFloat16: return {10, 15, 0x7bff, Specials::kIeee};
    default: fail(Fault::kInternal, "{} is no narrow float", name_of(type));
  }
}

Expr float_bits_of(DataType type, const Expr& code) {
  if (type == kBfloat16) return code << 16;
  if (type == kFloat8E8M0) {
    return where(equal(code, 255), kFloatNan, maximum(code << kFloatMantissa, 1U << (kFloatMantissa - 1)));
  }
  const Format format = format_of(type);
  const uint32_t sign = 1U << (bit_size(type) - 1);
  const Expr magnitude = code & (sign - 1);
  const Expr subnormal = bit_cast(cast(magnitude, kFloat32) * format.subnormal_step(), kUint32);
  const Expr widened = magnitude << format.dropped();
  Expr bits = where(less(magnitude, 1U << format.mantissa), subnormal, widened + format.rebias());
  if (format.specials == Specials::kMinusZeroIsNan) {
    bits = where(equal(code, sign), kFloatNan, bits);
  } else if (format.specials != Specials::kNone) {
    bits = where(less(format.largest, magnitude), widened | kFloatInfinity, bits);
  }
  return bits | (code & sign) << (32 - bit_size(type));
}

Expr code_of_float(DataType type, const Expr& value) {
  const Expr bits = bit_cast(value, kUint32);
  const Expr magnitude = bits & 0x7fffffff;
  if (type == kFloat8E8M0) return magnitude >> kFloatMantissa;

  const Format format = format_of(type);
  const uint32_t sign = 1U << (bit_size(type) - 1);
  const Expr is_nan = less(kFloatInfinity, magnitude);
  const Expr half_to_even = ((magnitude >> format.dropped()) & 1) + ((1U << (format.dropped() - 1)) - 1);
  Expr code = (magnitude - format.rebias() + half_to_even) >> format.dropped();
  if (format.bias != kFloatBias) {
    const Expr steps = apply(Op::kRound, {apply(Op::kAbs, {value}) * (1 / format.subnormal_step())});
    code = where(less(magnitude, format.rebias() + (1U << kFloatMantissa)), cast(steps, kUint32), code);
  }
  code = minimum(code, format.largest + (format.specials == Specials::kNone ? 0 : 1));

  Expr signed_code = code | ((bits >> (32 - bit_size(type))) & sign);
  switch (format.specials) {
    case Specials::kIeee: {
      const Expr payload = maximum((magnitude - kFloatInfinity) >> format.dropped(), 1);
      return where(is_nan, signed_code | payload, signed_code);
    }
    case Specials::kMinusZeroIsNan: return where(equal(code, 0), 0, signed_code);
    case Specials::kNone: return where(is_nan, sign, signed_code);
    default: return signed_code;
  }
}

}  // namespace

Expr decode(DataType type, const Expr& code) {
  if (type == kFloat32 || type == kFloat64) return bit_cast(code, type);
  if (is_float(type)) return bit_cast(float_bits_of(type, cast(code, kUint32)), kFloat32);
  if (bit_size(type) >= 8 || is_unsigned(type)) return cast(code, evaluated_as(type));
  const int sign = 1 << (bit_size(type) - 1);
  return (cast(code, kInt8) ^ sign) - sign;
}

Expr encode(DataType type, const Expr& value) {
  if (type == kFloat32 || type == kFloat64) return bit_cast(value, unsigned_like(type));
  const Expr code = cast(is_float(type) ? code_of_float(type, value) : value, unsigned_like(type));
  return is_float(type) || bit_size(type) >= 8 ? code : code & ((1 << bit_size(type)) - 1);
}

Expr code_in_byte(int bits, const Expr& byte, const Dim& position) {
  return (byte >> cast(Expr::size(mod(position, 8 / bits) * bits), kUint8)) & ((1 << bits) - 1);
}

double largest_finite(DataType type) {
  const uint32_t code = type == kFloat8E8M0 ? 254 : format_of(type).largest;
  return decode(type, Scalar::from_integer(unsigned_like(type), code)).constant()->real;
}

}  // namespace pumice::ir
