// Conversions between types.
#include "ir/codes.h"
#include "ops/lowering/operator.h"
#include "ops/lowering/scalar_functions.h"

namespace pumice::ops {
namespace {

// Rounds to float8e8m0, which is a bare exponent: it has only the powers of two from 2^-127 to 2^127, and NaN. The
// constants below are the bits of fp32 values.
Expr to_power_of_two(const Call& op, const Expr& x) {
  constexpr uint32_t kSmallest = 0x00400000;
  constexpr uint32_t kLargest = 0x7f000000;
  constexpr uint32_t kMantissa = 0x007fffff;
  constexpr uint32_t kNan = 255;
  const std::string mode = op.text("round_mode", "up");
  op.require(mode == "up" || mode == "down" || mode == "nearest", "round_mode '{}' is unknown", mode);

  const Expr bits = bit_cast(x, DataType::kUint32) & 0x7fffffff;
  const Expr normal = (bits + (mode == "up" ? kMantissa : mode == "nearest" ? kSmallest : 0)) >> 23;
  const Expr leaves_smallest = less(mode == "up"        ? kSmallest
                                    : mode == "nearest" ? kSmallest / 2 * 3 - 1
                                                        : kMantissa,
                                    bits);
  const Expr code = where(less(kMantissa, bits), minimum(normal, kNan - 1), cast(leaves_smallest, DataType::kUint32));
  const Expr fails = op.flag("saturate", true) ? is_nan(x) : less(bits, kSmallest) | less(kLargest, bits);
  return decode(DataType::kFloat8E8M0, cast(where(fails, kNan, code), DataType::kUint8));
}

Expr converted(const Call& op, const Expr& x, DataType type) {
  if (type == DataType::kFloat8E8M0) return to_power_of_two(op, cast(x, DataType::kFloat32));
  if (is_float(type) && bit_size(type) <= 8 && op.flag("saturate", true)) return saturating_cast(x, type);
  return cast(x, type);
}

Value cast_to(Call& op, DataType type) {
  const Value& x = op.input(0);
  return op.map(type, x.shape, [&](const Index& i) { return converted(op, x(i), type); });
}

Outputs lower_cast(Call& op) { return cast_to(op, op.type("to", op.input(0).type)); }
Outputs lower_cast_like(Call& op) { return cast_to(op, op.input(1).type); }

Outputs lower_bit_cast(Call& op) {
  const Value& x = op.input(0);
  const DataType type = op.type("to", x.type);
  op.require(bit_size(type) == bit_size(x.type), "{} and {} differ in size", name_of(x.type), name_of(type));
  return op.map(type, x.shape, [&](const Index& i) { return decode(type, encode(x.type, x(i))); });
}

}  // namespace

Operators cast_operators() {
  return {
      {"BitCast", 26, kAnyType, Signature(1, 1, "to"), lower_bit_cast},
      {"Cast", 6, kAnyType, Signature(1, 1, "round_mode saturate to"), lower_cast},
      {"CastLike", 15, kAnyType, Signature(2, 1, "round_mode saturate"), lower_cast_like},
  };
}

}  // namespace pumice::ops
