#include "kernels/codegen/glsl_types.h"

#include <fmt/format.h>

#include <array>
#include <bit>
#include <cmath>

#include "base/error.h"

namespace pumice::kernels {

using ir::DataType;
using ir::Op;

namespace {

struct Spelling {
  std::string_view in_register;
  std::string_view register_vector;
  std::string_view in_memory;
  std::string_view memory_vector;
};

// In the order of DataType, without the coded types.
constexpr auto kSpellings = std::to_array<Spelling>({
    {"bool", "bvec4", "uint8_t", "u8vec4"},
    {"int", "ivec4", "int8_t", "i8vec4"},
    {"uint", "uvec4", "uint8_t", "u8vec4"},
    {"int", "ivec4", "int16_t", "i16vec4"},
    {"uint", "uvec4", "uint16_t", "u16vec4"},
    {"int", "ivec4", "int", "ivec4"},
    {"uint", "uvec4", "uint", "uvec4"},
    {"int64_t", "i64vec4", "int64_t", "i64vec4"},
    {"uint64_t", "u64vec4", "uint64_t", "u64vec4"},
    {"float", "vec4", "float16_t", "f16vec4"},
    {"float", "vec4", "float", "vec4"},
    {"double", "dvec4", "double", "dvec4"},
});

const Spelling& spelling(DataType type) {
  ensure(!is_coded(type), "shaders have no coded types");
  const auto after = [&](DataType first) { return static_cast<size_t>(type) - static_cast<size_t>(first); };
  return kSpellings[is_float(type) ? 9 + after(DataType::kFloat16) : is_integer(type) ? 1 + after(DataType::kInt8) : 0];
}

std::string unwrapped(Op op, DataType type, DataType result, std::span<const std::string> x) {
  const auto infix = [&](const char* sign) { return fmt::format("{} {} {}", x[0], sign, x[1]); };
  const auto call = [&](const char* function) {
    return x.size() == 1 ? fmt::format("{}({})", function, x[0]) : fmt::format("{}({}, {})", function, x[0], x[1]);
  };
  switch (op) {
    case Op::kCast:
      if (result == DataType::kBool) return fmt::format("{} != {}", x[0], literal(ir::Scalar::from_integer(type, 0)));
      // A negative float has no unsigned value in a shader, but wraps on a CPU.
      if (is_float(type) && is_unsigned(result) && byte_size(result) < 4) return fmt::format("uint(int({}))", x[0]);
      return fmt::format("{}({})", register_type(result), x[0]);
    case Op::kBitCast:
      if (byte_size(type) == 8) return call(is_float(type) ? "doubleBitsToUint64" : "uint64BitsToDouble");
      return call(is_float(type) ? "floatBitsToUint" : "uintBitsToFloat");
    case Op::kRoundHalf: return call("round_to_half");
    case Op::kNeg: return "-" + x[0];
    case Op::kAbs: return is_unsigned(type) ? x[0] : call("abs");
    case Op::kNot: return "!" + x[0];
    case Op::kSqrt: return call("sqrt");
    case Op::kExactSqrt: return call("exact_root");
    case Op::kExp: return call("exponential");
    case Op::kLog: return call("logarithm");
    case Op::kExactLog: return call("exact_logarithm");
    case Op::kSin: return call("sine");
    case Op::kCos: return call("cosine");
    case Op::kTanh: return call("hyperbolic_tangent");
    case Op::kErf: return call("error_function");
    case Op::kErfc: return call("complementary_error_function");
    case Op::kFloor: return call("floor");
    case Op::kCeil: return call("ceil");
    case Op::kRound: return call("roundEven");
    case Op::kIsNan: return call("is_nan");
    case Op::kAdd: return is_float(type) ? call("plus") : infix("+");
    case Op::kSub: return is_float(type) ? call("minus") : infix("-");
    case Op::kMul: return is_float(type) ? call("times") : infix("*");
    case Op::kDiv: return is_float(type) ? call("over") : byte_size(type) == 8 ? call("divide") : infix("/");
    case Op::kExactDiv: return call("exact_quotient");
    case Op::kRemainder: return call("remainder");
    case Op::kPow: return call("power");
    case Op::kMin: return call(is_float(type) ? "minimum" : "min");
    case Op::kMax: return call(is_float(type) ? "maximum" : "max");
    case Op::kAnd: return infix("&&");
    case Op::kOr: return infix("||");
    case Op::kBitAnd: return infix("&");
    case Op::kBitOr: return infix("|");
    case Op::kBitXor: return infix("^");
    case Op::kShiftLeft: return infix("<<");
    case Op::kShiftRight: return infix(">>");
    case Op::kEqual: return infix("==");
    case Op::kLess: return infix("<");
    case Op::kLessEqual: return infix("<=");
    case Op::kSelect: return fmt::format("{} ? {} : {}", x[0], x[1], x[2]);
    default: fail(Fault::kInternal, "{} has no GLSL operator", name_of(op));
  }
}

}  // namespace

std::string_view register_type(DataType type) { return spelling(type).in_register; }

std::string register_type(DataType type, int components) {
  return std::string(components == 1 ? spelling(type).in_register : spelling(type).register_vector);
}

std::string storage_type(DataType type, int components) {
  return std::string(components == 1 ? spelling(type).in_memory : spelling(type).memory_vector);
}

std::string literal(const ir::Scalar& value) {
  if (value.type == DataType::kBool) return value.integer != 0 ? "true" : "false";
  if (value.type == DataType::kFloat64)
    return fmt::format("uint64BitsToDouble({:#x}UL)", static_cast<uint64_t>(value.bits()));
  if (is_float(value.type)) {
    const auto real = static_cast<float>(value.real);
    if (std::isnormal(real) || (real == 0 && !std::signbit(real))) {
      return real < 0 ? fmt::format("({:#})", real) : fmt::format("{:#}", real);
    }
    return fmt::format("uintBitsToFloat({:#x}u)", std::bit_cast<uint32_t>(real));
  }
  const auto bits = static_cast<uint64_t>(value.integer);
  const bool is_long = byte_size(value.type) == 8;
  if (is_unsigned(value.type)) return fmt::format("{}{}", bits, is_long ? "UL" : "u");
  if (value.integer == INT32_MIN && !is_long) return "int(0x80000000u)";
  if (value.integer == INT64_MIN) return fmt::format("int64_t({:#x}UL)", bits);
  const std::string digits = fmt::format("{}{}", value.integer, is_long ? "L" : "");
  return value.integer < 0 ? fmt::format("({})", digits) : digits;
}

std::string operation(Op op, DataType type, DataType result, std::span<const std::string> operands) {
  std::string text = unwrapped(op, type, result, operands);
  const bool may_overflow =
      is_integer(result) && byte_size(result) < 4 && op != Op::kMin && op != Op::kMax && op != Op::kSelect;
  return may_overflow ? fmt::format("bitfieldExtract({}, 0, {})", text, 8 * byte_size(result)) : text;
}

}  // namespace pumice::kernels
