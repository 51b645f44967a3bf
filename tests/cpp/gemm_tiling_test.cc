#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>
#include <utility>
#include <vector>

#include "hardware/mma_layout.h"
#include "kernels/gemm/tiling.h"

namespace pumice::kernels::gemm {
namespace {

using Type = Operands::Type;

constexpr MatrixShape kCube{16, 16, 16};
const DeviceProfile& with_mma() {
  static const DeviceProfile profile{
      .subgroup_size = 32, .matrix = kCube, .fast_bfloat16 = true, .mma_layout = mma_layout_named("hopper")};
  return profile;
}

// The least limits that Vulkan allows, with no matrix units and with each vendor's.
std::vector<DeviceProfile> least_devices() {
  return {{},
          {.float16 = true},
          {.float16 = true, .float16_arithmetic = true, .rounds_half_to_even = true},
          {.subgroup_size = 8, .matrix = MatrixShape{8, 8, 8}, .int8_matrix = MatrixShape{8, 8, 2}},
          {.subgroup_size = 16, .matrix = MatrixShape{8, 16, 16}, .int8_matrix = MatrixShape{8, 16, 8}},
          {.subgroup_size = 32, .matrix = kCube},
          with_mma(),
          {.subgroup_size = 32, .matrix = kCube, .mma_layout = mma_layout_named("rdna3")},
          {.subgroup_size = 16, .matrix = MatrixShape{8, 16, 16}, .mma_layout = mma_layout_named("xe2")},
          {.subgroup_size = 64, .matrix = kCube, .int8_matrix = MatrixShape{16, 16, 4}}};
}

TEST(GemmTiling, EveryArchitectureHasATileForTheLeastDevices) {
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed): a test repeats.
  const auto size = [&] { return std::array<int64_t, 9>{0, 1, 3, 16, 49, 128, 768, 3137, 50257}[random() % 9]; };
  for (const Architecture* architecture : architectures()) {
    for (DeviceProfile profile : least_devices()) {
      profile.architecture = architecture;
      for (int i = 0; i < 300; ++i) {
        const Problem problem{i % 3 == 0 ? size() : 1, size(), size(), size()};
        const auto strategy = choose_strategy(
            profile,
            {.type = static_cast<Type>(random() % 4), .packed_rhs = random() % 2 == 0, .n = problem.n, .k = problem.k});
        const Tiling tiling{profile, *strategy, problem};
        const GemmVariant best = tiling.best(i % 2 == 0 ? Sizes::kFixed : Sizes::kFree);
        ASSERT_EQ(std::ranges::count(tiling.ranked(), best), 1);
        ASSERT_EQ(strategy->elements(best.tile).k % strategy->traits().chunk_elements, 0);
      }
    }
  }
}

TEST(GemmTiling, TakesTheFastestStrategyThatCan) {
  const auto name = [](const DeviceProfile& profile, const Operands& operands) {
    return choose_strategy(profile, operands)->traits().name;
  };
  EXPECT_EQ(name(with_mma(), {.type = Type::kFloat16, .packed_rhs = true, .n = 64, .k = 64}), "mma");
  EXPECT_EQ(name(with_mma(), {.type = Type::kFloat16}), "coopmat");
  EXPECT_EQ(name({.subgroup_size = 32, .matrix = kCube}, {.type = Type::kFloat16, .packed_rhs = true}), "mma_opaque");
  EXPECT_EQ(name({.subgroup_size = 64, .matrix = kCube}, {.type = Type::kFloat16, .packed_rhs = true}), "coopmat");
  EXPECT_EQ(name(with_mma(), {.type = Type::kFloat32, .packed_rhs = true, .n = 64, .k = 64}), "bf16x3");
  EXPECT_EQ(name(with_mma(), {.type = Type::kFloat32, .packed_rhs = true, .n = 3, .k = 64}), "simt");
  EXPECT_EQ(name(with_mma(), {.type = Type::kInt8}), "simt");
  EXPECT_EQ(name({}, {.type = Type::kFloat16, .packed_rhs = true, .n = 64, .k = 64}), "simt");

  DeviceProfile plain{.architecture = &rdna2_architecture(), .float16 = true};
  EXPECT_EQ(name(plain, {.type = Type::kFloat16}), "simt_half");
  plain.float16_arithmetic = true;
  EXPECT_EQ(name(plain, {.type = Type::kFloat16}), "simt_half");  // Its sums might be rounded towards zero.
  plain.rounds_half_to_even = true;
  EXPECT_EQ(name(plain, {.type = Type::kFloat16}), "simt_packed");
  plain.float16_dot_product = true;
  EXPECT_EQ(name(plain, {.type = Type::kFloat16}), "simt_dot");
  EXPECT_EQ(name(plain, {.type = Type::kFloat32}), "simt");
}

TEST(GemmTiling, AMatrixShapeThatFitsNoTileIsNotUsed) {
  const DeviceProfile profile{.subgroup_size = 32, .matrix = MatrixShape{64, 64, 16}};
  const auto strategy = choose_strategy(profile, {.type = Type::kFloat16});
  EXPECT_EQ(strategy->traits().name, "simt");
  EXPECT_FALSE((Tiling{profile, *strategy, {1, 128, 128, 128}}.ranked().empty()));
}

TEST(GemmTiling, ScratchHoldsTheVectorsThatSlicesShareUnevenly) {
  const auto strategy = make_mma(with_mma(), {.type = Type::kFloat16, .packed_rhs = true});
  // A thread has 12 vectors of 16 bytes.
  for (const auto [slices, own_vectors] : {std::pair{1, 12}, {4, 3}, {8, 2}, {16, 1}})
    EXPECT_EQ(strategy->scratch_bytes({.fragments = {3, 1, 2}, .subtiles = {1, 1, slices}}),
              16 * own_vectors * 32 * slices);
}

}  // namespace
}  // namespace pumice::kernels::gemm
