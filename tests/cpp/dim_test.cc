// Random formulas are built twice: as Dims, and as plain numbers at many points. The two must agree everywhere.
#include "ir/dim.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <random>
#include <vector>

#include "base/numbers.h"
#include "ir/evaluate.h"
#include "ir/print.h"
#include "ir/rewrite.h"

namespace pumice::ir {
namespace {

constexpr int kSeeds = 300;
constexpr size_t kPoints = 24;

struct Formula {
  Dim dim;
  std::array<int64_t, kPoints> values{};
};

template <typename Function>
Formula combined(Dim dim, const Formula& a, const Formula& b, Function function) {
  Formula result{std::move(dim)};
  std::ranges::transform(a.values, b.values, result.values.begin(), function);
  return result;
}

Formula number(int64_t value) {
  Formula result{value};
  result.values.fill(value);
  return result;
}

Formula operator+(const Formula& a, const Formula& b) { return combined(a.dim + b.dim, a, b, std::plus()); }
Formula operator-(const Formula& a, const Formula& b) { return combined(a.dim - b.dim, a, b, std::minus()); }
Formula operator*(const Formula& a, const Formula& b) { return combined(a.dim * b.dim, a, b, std::multiplies()); }
Formula operator/(const Formula& a, const Formula& b) {
  return combined(floor_div(a.dim, b.dim), a, b, pumice::floor_div);
}
Formula operator%(const Formula& a, const Formula& b) {
  return combined(mod(a.dim, b.dim), a, b, [](int64_t x, int64_t y) { return (x % y + y) % y; });
}

// Two sizes, a symbol of either sign, and three variables, with their values at each point.
class World {
 public:
  explicit World(int seed) : random_(seed) {
    for (const Range range : {Range{1, INT32_MAX}, Range{1, 9}, Range{-7, 7}}) {
      Formula& symbol = symbols_.emplace_back(Formula{Dim::symbol(static_cast<int>(symbols_.size()), range)});
      for (int64_t& value : symbol.values) value = static_cast<int64_t>(range.low) + below(range.low < 0 ? 15 : 9);
    }
    for (int id = 0; id < 3; ++id) {
      const Formula& extent = extents_.emplace_back(size());
      Formula& variable = variables_.emplace_back(Formula{Dim::variable(id, extent.dim)});
      // Proofs go wrong at the ends.
      std::ranges::transform(extent.values, variable.values.begin(),
                             [&](int64_t limit) { return std::array{int64_t{0}, limit - 1, below(limit)}[below(3)]; });
    }
  }

  Formula size() {
    Formula constant = number(std::array{1, 2, 3, 4, 6, 8}[below(6)]);
    switch (below(8)) {
      case 0: return symbols_[below(2)];
      case 1: return symbols_[below(2)] * constant;
      case 2: return symbols_[0] * symbols_[below(2)];
      case 3: return symbols_[below(2)] + constant;
      case 4: return (symbols_[0] - number(1)) / constant + number(1);
      default: return constant;
    }
  }

  Formula formula(int depth) {
    const int64_t which = below(3);
    if (depth == 0) {
      switch (below(6)) {
        case 0: return symbols_[which];
        case 1: return number(below(19) - 9);
        case 2: return variables_[which];
        case 3: return extents_[which] - number(below(3));
        default: return variables_[(which + 1) % 3] * extents_[which] + variables_[which];
      }
    }
    const Formula a = formula(depth - 1);
    const Formula b = formula(static_cast<int>(below(depth)));
    const Formula divisor = below(2) == 0 ? size() : below(2) == 0 ? extents_[which] : extents_[which] * size();
    switch (below(10)) {
      case 0: return a + b;
      case 1: return a - b;
      case 2: return a * size();
      case 3: return combined(min(a.dim, b.dim), a, b, [](int64_t x, int64_t y) { return std::min(x, y); });
      case 4: return combined(max(a.dim, b.dim), a, b, [](int64_t x, int64_t y) { return std::max(x, y); });
      case 5: return a / divisor * divisor + a % divisor + b;
      case 6:
      case 7: return a / divisor;
      default: return a % divisor;
    }
  }

  // A size that is moved and clamped again and again, as by a chain of Slices.
  Formula clamped(int times) {
    Formula a = symbols_[below(3)];
    for (int i = 0; i < times; ++i) {
      a = a + (below(3) == 0 ? symbols_[2] : number(below(7) - 3));
      const Formula b = below(3) == 0 ? size() : number(below(9) - 2);
      a = below(2) == 0 ? combined(min(a.dim, b.dim), a, b, [](int64_t x, int64_t y) { return std::min(x, y); })
                        : combined(max(a.dim, b.dim), a, b, [](int64_t x, int64_t y) { return std::max(x, y); });
    }
    return a;
  }

  // Rewrites the variables to numbers, which simplifies again, and then evaluates.
  void expect_values(const Dim& dim, const Formula& expected) const {
    for (size_t point = 0; point < kPoints; ++point) {
      Rewriter rewriter;
      for (const Formula& variable : variables_) rewriter.bind({variable.dim}, {variable.values[point]});
      const std::array symbols{symbols_[0].values[point], symbols_[1].values[point], symbols_[2].values[point]};
      ASSERT_EQ(Evaluator(symbols)(rewriter(dim)), expected.values[point]) << to_string(dim);
    }
  }

 private:
  int64_t below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }

  std::mt19937 random_;
  std::vector<Formula> symbols_, extents_, variables_;
};

TEST(Dim, SimplifiedFormsKeepTheirValuesAndRanges) {
  for (int seed = 0; seed < kSeeds; ++seed) {
    SCOPED_TRACE(seed);
    World world(seed);
    for (const int depth : {1, 1, 2, 2, 3, 4}) {
      const Formula formula = world.formula(depth);
      world.expect_values(formula.dim, formula);
      world.expect_values(recombine(formula.dim), formula);
      EXPECT_LE(formula.dim.range().low, std::ranges::min(formula.values)) << to_string(formula.dim);
      EXPECT_GE(formula.dim.range().high, std::ranges::max(formula.values)) << to_string(formula.dim);
    }
  }
}

TEST(Dim, NestedClampsCollapseAndKeepTheirValues) {
  const Dim n = Dim::symbol(0, {1, INT32_MAX});
  EXPECT_EQ(max(max(n - 2, 0) - 3, 0), max(n - 5, 0));
  EXPECT_EQ(min(min(n, 100) + 1, 50), min(n + 1, 50));
  for (int seed = 0; seed < kSeeds; ++seed) {
    SCOPED_TRACE(seed);
    World world(seed);
    const Formula formula = world.clamped(2 + seed % 4);
    world.expect_values(formula.dim, formula);
  }
}

TEST(Dim, WhatIsProvedHolds) {
  int proofs = 0;
  for (int seed = 0; seed < kSeeds; ++seed) {
    World world(seed);
    for (int pair = 0; pair < 60; ++pair) {
      const Formula a = world.formula(pair % 3);
      const Formula b = world.formula(pair % 2);
      if (!proves_at_most(a.dim, b.dim)) continue;
      ++proofs;
      EXPECT_GE(std::ranges::min((b - a).values), 0) << seed << ": " << to_string(a.dim) << " <= " << to_string(b.dim);
    }
  }
  EXPECT_GT(proofs, kSeeds);
}

TEST(Dim, ExactQuotientsAndAffinePartsMultiplyBack) {
  for (int seed = 0; seed < kSeeds; ++seed) {
    SCOPED_TRACE(seed);
    World world(seed);
    const Formula a = world.formula(2);
    const Formula divisor = world.size();
    const auto quotient = exact_div((a * divisor).dim, divisor.dim);
    ASSERT_TRUE(quotient);
    world.expect_values(*quotient, a);

    const Affine affine = split_uniform(a.dim);
    Dim total = affine.uniform;
    for (const auto& [scale, varying] : affine.parts) total = total + scale * varying;
    EXPECT_EQ(to_string(total), to_string(a.dim));
  }
}

TEST(Dim, ReshapingThereAndBackLeavesNoDivision) {
  const Dim length = Dim::symbol(0, {1, INT32_MAX});
  const Shape shape{2, length, 12, 32};
  const Shape joined{length * 2, 384};
  const Index index = variables_over(shape);
  const Index there = unflatten(flatten(index, shape), joined);
  EXPECT_EQ(to_string(unflatten(flatten(there, joined), shape)), to_string(index));
}

TEST(Dim, NothingIsProvedByRoundingOrWrapping) {
  const Dim any = Dim::symbol(0, kAnyInteger);
  const Dim size = Dim::symbol(1, {1, INT32_MAX});
  EXPECT_FALSE(proves_at_most(any, INT64_MAX - 1));
  EXPECT_FALSE(proves_at_most(INT64_MIN + 1, any));
  EXPECT_FALSE(proves_at_most(INT64_MAX, size));
  EXPECT_FALSE(proves_at_most(size, INT64_MIN));
  EXPECT_FALSE(proves_at_most(Dim::symbol(2, {1, 9}) + (int64_t{1} << 62), (int64_t{1} << 62) + 5));
  EXPECT_TRUE(proves_at_most(size, INT64_MAX));
  EXPECT_TRUE(proves_at_most(INT64_MIN, size));
}

}  // namespace
}  // namespace pumice::ir
