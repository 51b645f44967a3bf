// How many kernels a pattern takes. The Python tests check what they compute.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "hardware/architecture.h"
#include "model_builder.h"
#include "ops/lower.h"
#include "passes/passes.h"

namespace pumice::passes {
namespace {

using test::Sizes;
using testing::ElementsAre;

// The parameter says whether the inputs' sizes marked -1 are free.
class Fusion : public testing::TestWithParam<bool>, protected test::ModelBuilder {
 protected:
  Fusion() : ModelBuilder(GetParam()) {}

  // The primitives that every run dispatches, to compute the last node that was added.
  std::vector<std::string> kernels(const Options& options = {}) const {
    const DeviceProfile profile{.architecture = &hopper_architecture(),
                                .float16 = true,
                                .float16_arithmetic = true,
                                .subgroup_size = 32,
                                .matrix = MatrixShape{16, 16, 16},
                                .max_threads = 1024,
                                .shared_bytes = 49152};
    ops::Lowered lowered = ops::lower(ops::first_stage(model()), shapes(), nullptr);
    ir::Graph& graph = lowered.graph;
    optimize(graph, lowered.symbols, profile, options);
    std::vector<std::string> names;
    for (const ir::Node& node : graph.nodes) {
      if (graph.tensors[node.output].is_known()) continue;
      names.emplace_back(name_of(node.primitive));
    }
    return names;
  }
};

TEST_P(Fusion, AResidualSumAndReluJoinTheirConvolution) {
  const auto x = add("Transpose", {input({1, -1, -1, 16})}, {{"perm", Sizes{0, 3, 1, 2}}});
  const auto y = add("Conv", {x, weight({16, 16, 3, 3}), weight({16})}, {{"pads", Sizes{1, 1, 1, 1}}});
  add("Relu", {add("Add", {y, x})});
  EXPECT_THAT(kernels(), ElementsAre("contract"));
  EXPECT_GE(kernels({.fuse = false}).size(), 4);
}

TEST_P(Fusion, ASpelledOutLayerNormIsOneKernel) {
  const auto x = input({2, -1, 384});
  const auto centred = add("Sub", {x, add("ReduceMean", {x, list({-1})})});
  const auto variance = add("ReduceMean", {add("Mul", {centred, centred}), list({-1})});
  const auto normal = add("Div", {centred, add("Sqrt", {add("Add", {variance, weight({})})})});
  add("Add", {add("Mul", {normal, weight({384})}), weight({384})});
  EXPECT_THAT(kernels(), ElementsAre("reduce"));
}

TEST_P(Fusion, AttentionIsOneKernel) {
  const auto heads = [&](const Sizes& order) {
    return add("Transpose", {add("Reshape", {input({2, -1, 128}), list({0, 0, 4, 32})})}, {{"perm", order}});
  };
  const auto scores = add("MatMul", {add("Mul", {heads({0, 2, 1, 3}), weight({})}), heads({0, 2, 3, 1})});
  const auto weights = add("Softmax", {add("Add", {scores, input({2, 1, 1, -1})})});
  const auto mixed = add("MatMul", {weights, heads({0, 2, 1, 3})});
  const auto joined = add("Reshape", {add("Transpose", {mixed}, {{"perm", Sizes{0, 2, 1, 3}}}), list({0, 0, -1})});
  add("MatMul", {joined, weight({128, 128})});
  // A free length may be long, so its mask is first searched for keys to skip.
  std::vector<std::string_view> expected{"attention", "contract"};
  if (GetParam()) expected.insert(expected.begin(), "reduce");
  EXPECT_THAT(kernels({.half_precision = true}), testing::ElementsAreArray(expected));
  EXPECT_THAT(kernels(), testing::ElementsAreArray(expected));
}

TEST_P(Fusion, ShapeArithmeticDispatchesNothing) {
  add("Mul", {add("Gather", {add("Shape", {input({2, -1})}), list({1})}), list({3})});
  EXPECT_THAT(kernels(), ElementsAre());
}

INSTANTIATE_TEST_SUITE_P(FixedAndFree, Fusion, testing::Bool());

}  // namespace
}  // namespace pumice::passes
