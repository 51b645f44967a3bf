#include "kernels/contract_tile.h"

#include <gtest/gtest.h>

#include <array>
#include <random>
#include <utility>
#include <vector>

namespace pumice::kernels {
namespace {

// The least limits that Vulkan allows, with no matrix units and with each vendor's. Then limits that some tiles just
// meet.
std::vector<DeviceProfile> devices() {
  std::vector<DeviceProfile> all{
      {},
      {.subgroup_size = 8, .matrix = MatrixShape{8, 8, 8}, .word_matrix = MatrixShape{8, 8, 2}},
      {.subgroup_size = 16, .matrix = MatrixShape{8, 16, 16}, .word_matrix = MatrixShape{8, 16, 8}},
      {.subgroup_size = 32, .matrix = MatrixShape{16, 16, 16}, .compute_units = 132},
      {.subgroup_size = 32, .matrix = MatrixShape{16, 16, 16}, .fragment_layout = FragmentLayout::kQuads},
      {.subgroup_size = 64, .matrix = MatrixShape{16, 16, 16}, .word_matrix = MatrixShape{16, 16, 4}}};
  for (const int kibibytes : {24, 32, 40, 48}) {
    all.push_back({.subgroup_size = 32,
                   .matrix = MatrixShape{16, 16, 16},
                   .fragment_layout = FragmentLayout::kQuads,
                   .compute_units = 132,
                   .max_threads = 1024,
                   .shared_bytes = kibibytes << 10});
  }
  return all;
}

TEST(ContractTile, EveryCandidateFitsTheDevice) {
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed): a test repeats.
  const auto size = [&] { return std::array<int64_t, 9>{0, 1, 3, 16, 49, 128, 768, 3137, 50257}[random() % 9]; };
  for (const DeviceProfile& profile : devices()) {
    for (int round = 0; round < 1000; ++round) {
      const bool has_words = random() % 3 == 0;
      const ir::Expr operand = ir::cast(0, has_words ? ir::DataType::kUint32 : ir::DataType::kFloat32);
      ir::Contract contract{operand, operand, !has_words && random() % 2 == 0, random() % 2 == 0};
      contract.in_thirds = profile.has_quads() && contract.packed_rhs && !has_words && !contract.half_operands;
      const Core core(profile, contract);
      const Problem problem{round % 3 == 0 ? size() : 1, size(), size(), size()};
      const Sizes sizes = round % 2 == 0 ? Sizes::kFixed : Sizes::kFree;
      std::vector<Tile> tiles = candidate_tiles(profile, core, problem, sizes);
      ASSERT_FALSE(tiles.empty());
      tiles.push_back(choose_tile(profile, core, problem, sizes));
      for (const Tile& tile : tiles) {
        SCOPED_TRACE(tile.name(core));
        ASSERT_LE(tile.threads(core), profile.max_threads);
        ASSERT_LE(tile.shared_bytes(core), profile.shared_bytes);
        ASSERT_EQ(tile.elements(core).depth % core.chunk_elements, 0);
      }
    }
  }
}

TEST(ContractTile, ScratchHoldsTheVectorsThatDepthWorkersShareUnevenly) {
  const DeviceProfile profile{
      .subgroup_size = 32, .matrix = MatrixShape{16, 16, 16}, .fragment_layout = FragmentLayout::kQuads};
  const ir::Expr operand = ir::cast(0, ir::DataType::kFloat32);
  const Core core(profile, {.lhs = operand, .rhs = operand, .half_operands = true, .packed_rhs = true});
  ASSERT_EQ(core.kind, Core::Kind::kQuads);
  // A thread has 12 vectors of 16 bytes.
  for (const auto [depth_workers, own_vectors] : {std::pair{1, 12}, {4, 3}, {8, 2}, {16, 1}}) {
    const Tile tile{.fragments = {3, 1, 2}, .workers = {1, 1, depth_workers}, .splits = 2};
    EXPECT_EQ(tile.scratch_bytes(core), 16 * own_vectors * 32 * depth_workers);
  }
}

}  // namespace
}  // namespace pumice::kernels
