#include "hardware/mma_layout.h"

#include <gtest/gtest.h>

#include <utility>
#include <vector>

#include "kernels/attention/score_order.h"
#include "kernels/codegen/mma.h"
#include "kernels/gemm/registers/fragment_order.h"

namespace pumice {
namespace {

using enum MatrixAxis;

// The left operand of mma.sync.m16n8k16, by the formulas of NVIDIA's PTX manual.
std::vector<int> ptx_positions() {
  std::vector<int> positions;
  for (int lane = 0; lane < 32; ++lane) {
    for (int i = 0; i < 8; ++i) {
      const int row = lane / 4 + (i % 4 < 2 ? 0 : 8);
      const int column = lane % 4 * 2 + i % 2 + (i < 4 ? 0 : 8);
      positions.push_back(16 * row + column);
    }
  }
  return positions;
}

TEST(MmaLayout, IsInferredFromWhatEachLaneFound) {
  EXPECT_EQ(infer_layout(ptx_positions(), 32, kM, kK, 16), fragment_layout_from_text("k2 k4 m1 m2 m4 | k1 m8 k8"));
  // Two lanes hold each row.
  const std::vector positions{0, 1, 2, 3, 0, 1, 2, 3};
  EXPECT_EQ(infer_layout(positions, 4, kM, kK, 2), fragment_layout_from_text("m1 - | k1"));
}

TEST(MmaLayout, IsNotInferredFromPositionsThatAreNotLinear) {
  std::vector<int> positions = ptx_positions();
  std::swap(positions[201], positions[203]);
  EXPECT_FALSE(infer_layout(positions, 32, kM, kK, 16));
  EXPECT_FALSE(infer_layout({}, 32, kM, kK, 16));
}

TEST(MmaLayout, SurvivesTextAndTransposition) {
  for (const char* name : {"hopper", "rdna3", "rdna4", "xe2"}) {
    const MmaLayout layout = mma_layout_named(name);
    EXPECT_TRUE(is_consistent(layout) && is_consistent(transposed(layout))) << name;
    EXPECT_EQ(transposed(transposed(layout)), layout) << name;
    EXPECT_EQ(fragment_layout_from_text(to_text(layout.left)), layout.left) << name;
  }
  EXPECT_EQ(shape_of(transposed(mma_layout_named("xe2"))), (MatrixShape{16, 8, 16}));
}

TEST(MmaLayout, MovesBitsThatGoEquallyFarTogether) {
  const FragmentLayout left = mma_layout_named("hopper").left;
  EXPECT_EQ(kernels::moved_bits("i", left.lanes, bits_of(kM, 16)), "(i >> 2 & 7)");
  EXPECT_EQ(kernels::moved_bits("i", left.elements, bits_of(kK, 16)), "(i & 1 | (i & 2) << 2)");
  EXPECT_EQ(kernels::moved_bits("i", left.lanes, bits_of(kN, 16)), "0");
}

TEST(MmaLayout, OneThatGivesNoLaneAWholeChunkGoesThroughSharedMemory) {
  // It is lavapipe's. In each operand, every lane has one place along K.
  const MmaLayout layout{fragment_layout_from_text("k1 k2 k4 | m1 m2 m4"),
                         fragment_layout_from_text("k1 k2 k4 | n1 n2 n4"),
                         fragment_layout_from_text("n1 n2 n4 | m1 m2 m4")};
  const DeviceProfile profile{.subgroup_size = 8, .matrix = MatrixShape{8, 8, 8}, .mma_layout = layout};
  ASSERT_TRUE(is_consistent(layout));
  EXPECT_FALSE(kernels::gemm::FragmentOrder::of(profile, 8).value().takes_chunks());
  EXPECT_TRUE(kernels::attention::ScoreOrder::of(profile).value().mma().is_opaque);
}

}  // namespace
}  // namespace pumice
