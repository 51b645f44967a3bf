// The scalar operations, and their arithmetic on the host. It agrees with the shaders' up to rounding.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "ir/data_type.h"

namespace pumice::ir {

enum class Op : uint8_t {
  // Leaves.
  kConstant,
  kSize,    // The value of a Dim, as an int64.
  kBelow,   // Whether an index is below zero.
  kLoad,    // An element of a tensor.
  kResult,  // A finished sum or other reduction of the node.
  // One operand.
  kCast,
  kBitCast,    // Between a float and the unsigned integer of its size.
  kFromBits,   // The float whose bits are in an int64.
  kRoundHalf,  // To the nearest fp16 value, keeping the type.
  kCheck,      // An index that came from data: wraps a negative one, and fails the run on one out of range.
  kShuffle,    // A GEMM's sum at a neighbouring column. See Expr::shuffle.
  kNeg,
  kAbs,
  kNot,
  kSqrt,
  kExactSqrt,  // Of an fp32 value, correctly rounded. A shader's own root is only near.
  kExp,
  kLog,
  kExactLog,  // Likewise, but for near ties.
  kSin,
  kCos,
  kTanh,
  kErf,
  kErfc,  // 1 - erf, which does not cancel.
  kFloor,
  kCeil,
  kRound,  // Ties go to even.
  kIsNan,
  // Two operands.
  kAdd,
  kSub,
  kMul,
  kDiv,        // Integers truncate.
  kExactDiv,   // Of fp32 values, correctly rounded. A shader's own division is only near.
  kRemainder,  // Of floats, exactly, with the sign of the dividend.
  kPow,
  kMin,  // NaN passes through.
  kMax,
  kAnd,
  kOr,
  kBitAnd,
  kBitOr,
  kBitXor,
  kShiftLeft,  // By less than the type's bits.
  kShiftRight,
  kEqual,
  kLess,
  kLessEqual,
  // A condition and two values.
  kSelect,  // Both values may be evaluated.
  kBranch,  // Only the chosen one is, so the other may load out of bounds.
};

std::string_view name_of(Op op);

struct Scalar {
  DataType type{};
  int64_t integer = 0;  // For bool and integers; a uint64 keeps its bits.
  double real = 0;      // For floats.

  // These wrap or round to `type`.
  static Scalar from_integer(DataType type, int64_t value);
  static Scalar from_real(DataType type, double value);
  // Between a scalar and its bytes in a tensor of type `stored`, whose elements fill whole bytes.
  static Scalar read(DataType stored, const std::byte* from);
  void write(DataType stored, std::byte* to) const;

  // The bits that kFromBits expects of a float, or else the integer.
  int64_t bits() const;
  double as_real() const;
};

// `type` is that of the result. Not for leaves, kCheck or kShuffle.
Scalar apply(Op op, DataType type, std::span<const Scalar> operands);

// The ends of a type's range: infinities for floats.
Scalar lowest(DataType type);
Scalar highest(DataType type);

// Finite values from here up round to an infinite fp16.
constexpr double kHalfOverflow = 65520;
// Below this a half is subnormal, and has ever fewer digits.
constexpr double kLeastNormalHalf = 0x1p-14;

}  // namespace pumice::ir
