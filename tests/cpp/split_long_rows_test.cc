// Which rows the pass cuts, and what it guards. The Python tests check what the parts compute.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "hardware/architecture.h"
#include "ir/evaluate.h"
#include "ir/verify.h"
#include "ops/lower.h"
#include "passes/passes.h"

namespace pumice::passes {
namespace {

using testing::ElementsAre;
using Sizes = std::vector<int64_t>;

// The thresholds are far below those of any GPU, so the tests also show that the pass reads them from the table.
class SplitLongRows : public testing::Test {
 protected:
  // Lowers one operator over the last axes of an input whose sizes are free, and runs the pass.
  void compile(const char* op, const Sizes& shape, const Sizes& axes = {-1}) {
    ops::Model model{
        .inputs = {{"x", ir::DataType::kFloat32}}, .nodes = {{"", "", op, 21, {"x"}, {"y"}}}, .outputs = {"y"}};
    if (model.nodes[0].op != "Softmax") {
      model.nodes[0].inputs.emplace_back("axes");
      model.constants["axes"] = std::make_shared<const ir::Constant>(ir::DataType::kInt64, Sizes{std::ssize(axes)},
                                                                     std::as_bytes(std::span(axes)));
    }
    Architecture architecture = generic_architecture();
    architecture.long_rows = {.one_reduction = {.min_length = 100, .max_rows = 8},
                              .several_reductions = {.min_length = 400, .max_rows = 4},
                              .wanted_parts = 64,
                              .min_part = 10,
                              .part_alignment = 4,
                              .max_scan_row = 16,
                              .scan_block = 8};
    lowered_ = ops::lower(ops::first_stage(model), std::span(&shape, 1), nullptr);
    shape_ = shape;
    split_long_rows(lowered_.graph, lowered_.symbols, {.architecture = &architecture});
    verify(lowered_.graph, "split_long_rows");
  }

  // The sizes of each Reduce's and each Scan's loops, as "kept / reduced".
  std::vector<std::string> loops() const {
    ir::Evaluator sizes(shape_);
    std::vector<std::string> texts;
    for (const ir::Node& node : lowered_.graph.nodes) {
      if (node.as<ir::Map>()) continue;
      texts.push_back(fmt::format("{} / {}", fmt::join(sizes(extents_of(node.kept)), " "),
                                  fmt::join(sizes(extents_of(node.reduced)), " ")));
    }
    return texts;
  }

  bool serves(const Sizes& shape) const {
    ir::Evaluator sizes(shape);
    return std::ranges::all_of(lowered_.symbols.guards(),
                               [&](const ir::Expr& guard) { return sizes(guard).integer != 0; });
  }

 private:
  ops::Lowered lowered_;
  Sizes shape_;
};

TEST_F(SplitLongRows, LeavesShortRowsAndGuardsThat) {
  compile("ReduceSum", {2, 99});
  EXPECT_THAT(loops(), ElementsAre("2 / 99"));
  EXPECT_TRUE(serves({9, 1000}));
  EXPECT_FALSE(serves({2, 100}));
}

TEST_F(SplitLongRows, CutsFewLongRowsIntoAlignedParts) {
  compile("ReduceSum", {2, 1100});
  EXPECT_THAT(loops(), ElementsAre("2 31 / 36", "2 / 31"));
  EXPECT_TRUE(serves({8, 100}));
  EXPECT_FALSE(serves({9, 100}));
  EXPECT_FALSE(serves({8, 99}));
}

TEST_F(SplitLongRows, CutsTheLoopWithTheMostRoomAndGuardsTheChoice) {
  compile("ReduceSum", {1, 200, 5}, {1, 2});
  EXPECT_THAT(loops(), ElementsAre("1 50 / 4 5", "1 / 50"));
  EXPECT_TRUE(serves({1, 300, 7}));
  EXPECT_FALSE(serves({1, 5, 200}));
}

TEST_F(SplitLongRows, CutsEachOfSeveralReductionsFromALongerRow) {
  compile("Softmax", {2, 399});
  EXPECT_THAT(loops(), ElementsAre("2 / 399"));
  compile("Softmax", {2, 400});
  EXPECT_THAT(loops(), ElementsAre("2 25 / 16", "2 / 25", "2 25 / 16", "2 / 25"));
}

TEST_F(SplitLongRows, ScansBlocksAndThenTheirTotals) {
  compile("CumSum", {3, 16});
  EXPECT_THAT(loops(), ElementsAre("3 / 16"));
  EXPECT_FALSE(serves({3, 17}));

  compile("CumSum", {3, 17});
  EXPECT_THAT(loops(), ElementsAre("3 3 / 8", "3 / 3"));
  EXPECT_TRUE(serves({3, 128}));
  EXPECT_FALSE(serves({3, 129}));

  compile("CumSum", {3, 129});
  EXPECT_THAT(loops(), ElementsAre("3 17 / 8", "3 3 / 8", "3 / 3"));
}

}  // namespace
}  // namespace pumice::passes
