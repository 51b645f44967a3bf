#include "ir/scalar.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>

#include "base/error.h"
#include "base/numbers.h"
#include "ir/codes.h"

namespace pumice::ir {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

double round_to_half(double value) {
  const Expr code = encode(DataType::kFloat16, Scalar::from_real(DataType::kFloat32, value));
  return decode(DataType::kFloat16, code).constant()->real;
}

Scalar from_bits(DataType type, int64_t bits) { return {.type = type, .real = std::bit_cast<double>(bits)}; }

Scalar boolean(bool value) { return Scalar::from_integer(DataType::kBool, value ? 1 : 0); }

// As exact_logarithm in power.glsl.
double logarithm(DataType type, double x) {
  int exponent = 0;
  const bool is_power_of_two = std::frexp(x, &exponent) == 0.5;
  return type == DataType::kFloat32 && is_power_of_two ? (exponent - 1.0) * std::numbers::ln2_v<float> : std::log(x);
}

Scalar apply_real(Op op, DataType type, double a, double b) {
  const auto real = [&](double value) { return Scalar::from_real(type, value); };
  switch (op) {
    case Op::kRoundHalf: return real(round_to_half(a));
    case Op::kNeg: return real(-a);
    case Op::kAbs: return real(std::abs(a));
    case Op::kSqrt:
    case Op::kExactSqrt: return real(std::sqrt(a));
    case Op::kExp: return real(std::exp(a));
    case Op::kLog:
    case Op::kExactLog: return real(logarithm(type, a));
    case Op::kSin: return real(std::sin(a));
    case Op::kCos: return real(std::cos(a));
    case Op::kTanh: return real(std::tanh(a));
    case Op::kErf: return real(std::erf(a));
    case Op::kErfc: return real(std::erfc(a));
    case Op::kFloor: return real(std::floor(a));
    case Op::kCeil: return real(std::ceil(a));
    case Op::kRound: return real(std::nearbyint(a));
    case Op::kIsNan: return boolean(std::isnan(a));
    case Op::kAdd: return real(a + b);
    case Op::kSub: return real(a - b);
    case Op::kMul: return real(a * b);
    case Op::kDiv:
    case Op::kExactDiv: return real(a / b);
    case Op::kRemainder: return real(std::fmod(a, b));
    case Op::kPow: return real(std::pow(a, b));
    case Op::kMin: return real(std::isnan(b) ? b : std::min(a, b));
    case Op::kMax: return real(std::isnan(b) ? b : std::max(a, b));
    case Op::kEqual: return boolean(a == b);
    case Op::kLess: return boolean(a < b);
    case Op::kLessEqual: return boolean(a <= b);
    default: fail(Fault::kInternal, "{} does not take floats", name_of(op));
  }
}

int64_t integer_power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  int64_t result = 1;
  for (auto rest = static_cast<uint64_t>(exponent); rest != 0; rest >>= 1, base = wrapping_mul(base, base)) {
    if ((rest & 1) != 0) result = wrapping_mul(result, base);
  }
  return result;
}

Scalar apply_integer(Op op, DataType type, int64_t a, int64_t b) {
  const auto integer = [&](int64_t value) { return Scalar::from_integer(type, value); };
  const auto less = [&](int64_t x, int64_t y) {
    return is_unsigned(type) ? static_cast<uint64_t>(x) < static_cast<uint64_t>(y) : x < y;
  };
  switch (op) {
    case Op::kNeg: return integer(wrapping_mul(a, -1));
    case Op::kAbs: return integer(less(a, 0) ? wrapping_mul(a, -1) : a);
    case Op::kNot: return boolean(a == 0);
    case Op::kAdd: return integer(wrapping_add(a, b));
    case Op::kSub: return integer(wrapping_add(a, wrapping_mul(b, -1)));
    case Op::kMul: return integer(wrapping_mul(a, b));
    case Op::kDiv:
      if (b == 0) return integer(0);
      if (is_unsigned(type)) return integer(static_cast<int64_t>(static_cast<uint64_t>(a) / static_cast<uint64_t>(b)));
      return integer(b == -1 ? wrapping_mul(a, -1) : a / b);
    case Op::kPow: return integer(integer_power(a, b));
    case Op::kMin: return integer(less(b, a) ? b : a);
    case Op::kMax: return integer(less(a, b) ? b : a);
    case Op::kAnd: return boolean(a != 0 && b != 0);
    case Op::kOr: return boolean(a != 0 || b != 0);
    case Op::kBitAnd: return integer(a & b);
    case Op::kBitOr: return integer(a | b);
    case Op::kBitXor: return integer(a ^ b);
    case Op::kShiftLeft: return integer(a << (b & 63));
    case Op::kShiftRight:
      return integer(is_unsigned(type) ? static_cast<int64_t>(static_cast<uint64_t>(a) >> (b & 63)) : a >> (b & 63));
    case Op::kEqual: return boolean(a == b);
    case Op::kLess: return boolean(less(a, b));
    case Op::kLessEqual: return boolean(!less(b, a));
    default: fail(Fault::kInternal, "{} does not take integers", name_of(op));
  }
}

}  // namespace

std::string_view name_of(Op op) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"constant",  "size",       "below",  "load",    "result", "cast",      "bit_cast",   "from_bits",   "round_half",
       "check",     "shuffle",    "neg",    "abs",     "not",    "sqrt",      "exact_sqrt", "exp",         "log",
       "exact_log", "sin",        "cos",    "tanh",    "erf",    "erfc",      "floor",      "ceil",        "round",
       "is_nan",    "add",        "sub",    "mul",     "div",    "exact_div", "remainder",  "pow",         "min",
       "max",       "and",        "or",     "bit_and", "bit_or", "bit_xor",   "shift_left", "shift_right", "equal",
       "less",      "less_equal", "select", "branch"});
  static_assert(kNames.size() == static_cast<size_t>(Op::kBranch) + 1);
  return kNames[static_cast<size_t>(op)];
}

Scalar Scalar::from_integer(DataType type, int64_t value) {
  if (type == DataType::kBool) return {.type = type, .integer = value != 0 ? 1 : 0};
  if (type == DataType::kFloat64) return from_real(type, static_cast<double>(value));
  if (is_float(type)) return from_real(type, static_cast<float>(value));
  const int unused = 64 - bit_size(type);
  const uint64_t top = static_cast<uint64_t>(value) << unused;
  return {.type = evaluated_as(type),
          .integer = is_unsigned(type) ? static_cast<int64_t>(top >> unused) : static_cast<int64_t>(top) >> unused};
}

Scalar Scalar::from_real(DataType type, double value) {
  if (type == DataType::kFloat64) return {.type = type, .real = value};
  if (is_float(type)) return {.type = DataType::kFloat32, .real = static_cast<float>(value)};
  if (type == DataType::kBool) return boolean(value != 0);
  if (type == DataType::kUint64 && value >= 0x1p63 && value < 0x1p64) {
    return from_integer(type, static_cast<int64_t>(static_cast<uint64_t>(value)));
  }
  return from_integer(type, std::abs(value) < 0x1p63 ? static_cast<int64_t>(value) : INT64_MIN);
}

Scalar Scalar::read(DataType stored, const std::byte* from) {
  static_assert(std::endian::native == std::endian::little);
  int64_t bits = 0;
  std::memcpy(&bits, from, byte_size(stored));
  if (evaluated_as(stored) != stored) return *decode(stored, from_integer(unsigned_like(stored), bits)).constant();
  if (stored == DataType::kFloat32) return from_real(stored, std::bit_cast<float>(static_cast<uint32_t>(bits)));
  return stored == DataType::kFloat64 ? from_bits(stored, bits) : from_integer(stored, bits);
}

void Scalar::write(DataType stored, std::byte* to) const {
  int64_t raw = bits();
  if (evaluated_as(stored) != stored) raw = encode(stored, *this).constant()->integer;
  if (stored == DataType::kFloat32) raw = std::bit_cast<uint32_t>(static_cast<float>(real));
  std::memcpy(to, &raw, byte_size(stored));
}

int64_t Scalar::bits() const { return is_float(type) ? std::bit_cast<int64_t>(real) : integer; }

double Scalar::as_real() const {
  if (is_float(type)) return real;
  return type == DataType::kUint64 ? static_cast<double>(static_cast<uint64_t>(integer)) : static_cast<double>(integer);
}

Scalar apply(Op op, DataType type, std::span<const Scalar> operands) {
  const Scalar& a = operands.front();
  const Scalar& b = operands.back();
  switch (op) {
    case Op::kSelect:
    case Op::kBranch: return operands[a.integer != 0 ? 1 : 2];
    case Op::kFromBits: return from_bits(type, a.integer);
    case Op::kBitCast: {
      std::array<std::byte, 8> bytes{};
      a.write(a.type, bytes.data());
      return Scalar::read(type, bytes.data());
    }
    case Op::kCast: {
      const bool is_real = is_float(a.type) || (a.type == DataType::kUint64 && is_float(type));
      return is_real ? Scalar::from_real(type, a.as_real()) : Scalar::from_integer(type, a.integer);
    }
    default:
      return is_float(a.type) ? apply_real(op, a.type, a.real, b.real)
                              : apply_integer(op, a.type, a.integer, b.integer);
  }
}

Scalar lowest(DataType type) {
  if (is_float(type)) return Scalar::from_real(type, -kInfinity);
  return Scalar::from_integer(type, type == DataType::kBool ? 0 : wrapping_add(highest(type).integer, 1));
}

Scalar highest(DataType type) {
  if (is_float(type)) return Scalar::from_real(type, kInfinity);
  return Scalar::from_integer(type, is_unsigned(type) ? -1 : INT64_MAX >> (64 - bit_size(type)));
}

}  // namespace pumice::ir
