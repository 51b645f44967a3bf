#include "ir/scalar.h"

#include <gtest/gtest.h>

#include <array>
#include <bit>
#include <cmath>

#include "ir/expr.h"

namespace pumice::ir {
namespace {

using enum DataType;
using HalfBytes = std::array<std::byte, 2>;

double from_half(int bits) {
  return Scalar::read(kFloat16, std::bit_cast<HalfBytes>(static_cast<uint16_t>(bits)).data()).real;
}

int to_half(double value) {
  HalfBytes bytes{};
  Scalar::from_real(kFloat32, value).write(kFloat16, bytes.data());
  return std::bit_cast<uint16_t>(bytes);
}

int64_t folded(Op op, DataType type, int64_t a, int64_t b) {
  return apply(op, {Scalar::from_integer(type, a), Scalar::from_integer(type, b)}).constant()->integer;
}

TEST(Scalar, KnownHalves) {
  EXPECT_EQ(from_half(0x0001), 0x1p-24);
  EXPECT_EQ(from_half(0x0400), 0x1p-14);
  EXPECT_EQ(from_half(0xc100), -2.5);
  EXPECT_EQ(from_half(0x7bff), 65504);
  EXPECT_EQ(from_half(0x7c00), INFINITY);
  EXPECT_TRUE(std::isnan(from_half(to_half(NAN))));
  EXPECT_EQ(to_half(65519), 0x7bff);
  EXPECT_EQ(to_half(-kHalfOverflow), 0xfc00);
}

TEST(Scalar, HalvesRoundToTheNearestAndTiesToEven) {
  for (int bits = 0; bits < 0x7bff; ++bits) {
    const auto tie = static_cast<float>((from_half(bits) + from_half(bits + 1)) / 2);
    ASSERT_EQ(to_half(-from_half(bits)), bits | 0x8000);
    ASSERT_EQ(to_half(std::nextafter(tie, 0.0F)), bits);
    ASSERT_EQ(to_half(tie), bits + bits % 2);
    ASSERT_EQ(to_half(std::nextafter(tie, INFINITY)), bits + 1);
  }
}

TEST(Scalar, IntegersWrapInTheirOwnType) {
  EXPECT_EQ(folded(Op::kAdd, kInt8, 127, 1), -128);
  EXPECT_EQ(folded(Op::kSub, kUint16, 0, 1), 65535);
  EXPECT_EQ(folded(Op::kMul, kInt32, 65536, 65537), 65536);
  EXPECT_EQ(folded(Op::kLess, kUint64, 1, -1), 1);
  EXPECT_EQ(folded(Op::kDiv, kUint64, -1, 2), INT64_MAX);
}

TEST(Scalar, DivisionTruncatesAndNeverTraps) {
  EXPECT_EQ(folded(Op::kDiv, kInt64, -7, 2), -3);
  EXPECT_EQ(folded(Op::kDiv, kInt64, INT64_MIN, -1), INT64_MIN);
  EXPECT_EQ(folded(Op::kDiv, kInt32, 1, 0), 0);
}

TEST(Scalar, FoldingKeepsNan) {
  const Expr nan = Scalar::from_real(kFloat32, NAN);
  for (const Expr& result : {minimum(nan, 1), minimum(1, nan), maximum(nan, 1), maximum(1, nan)}) {
    EXPECT_TRUE(std::isnan(result.constant()->real));
  }
  const Expr x = Expr::load(0, kFloat32, {});
  for (const Expr& result : {x * 0, equal(x, x), less_equal(x, x)}) EXPECT_FALSE(result.constant());
}

}  // namespace
}  // namespace pumice::ir
