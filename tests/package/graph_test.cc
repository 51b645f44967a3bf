// graph.hpp. The C API under it is tested in tests/python/graph_api.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <pumice/graph.hpp>
#include <vector>

namespace {

using pumice::Sizes;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(GraphHeader, BuildsAndRunsANetwork) {
  const pumice::Graph graph(21);
  const auto x = graph.input(PUMICE_FLOAT32, {1, 1, {"height", 8}, 2});
  const auto w = graph.constant(std::vector<float>(9, 1), {1, 1, 3, 3});
  const auto y = relu(conv(x, w, {.bias = graph.constant(std::vector{-12.F}, {1}), .pads = {1, 1, 1, 1}}));
  const auto z = reshape(pumice::concat({max_pool(y, {1, 2}) * 2 + 1, max_pool(x - y / 3, {1, 2})}, 3), {-1});
  EXPECT_EQ(y.shape(), (Sizes{1, 1, 8, 2}));

  const std::vector<float> input{1, 2, 3, 4, 5, 6};
  std::vector<float> output(6);
  const auto shapes = graph.compile({z}).run({pumice::array(input, {1, 1, 3, 2})}, {pumice::array(output)});
  EXPECT_THAT(shapes, ElementsAre(Sizes{6}));
  EXPECT_THAT(output, ElementsAre(1, 2, 19, 1, 13, 4));
}

TEST(GraphHeader, TakesAnyOperatorAndType) {
  const pumice::Graph graph(21);
  const auto x = graph.input(PUMICE_INT32, {4});
  const auto top = graph.node_with_outputs("TopK", {clip(x, 0, 7), graph.list({2})}, {{"largest", 1}}, 2);
  EXPECT_EQ(top[1].type(), PUMICE_INT64);

  const std::vector<int32_t> input{3, 9, -1, 5};
  std::vector<int32_t> values(2);
  std::vector<int64_t> places(2);
  graph.compile(top).run({pumice::array(input, {4})}, {pumice::array(values), pumice::array(places)});
  EXPECT_THAT(values, ElementsAre(7, 5));
  EXPECT_THAT(places, ElementsAre(1, 3));
}

TEST(GraphHeader, ThrowsForMistakes) {
  const auto x = pumice::Graph(21).input(PUMICE_INT32, {2, 3});
  const auto stranger = pumice::Graph(21).input(PUMICE_INT32, {2, 3});
  EXPECT_THAT([&] { matmul(x, x); }, ThrowsMessage<pumice::Failure>(HasSubstr("[2, 3], [2, 3]")));
  EXPECT_THAT([&] { x + stranger; }, ThrowsMessage<pumice::Failure>(HasSubstr("another graph")));
  EXPECT_THAT([&] { x * 0.5; }, ThrowsMessage<pumice::Failure>(HasSubstr("fraction")));
  EXPECT_THAT([&] { x * 1e30; }, ThrowsMessage<pumice::Failure>(HasSubstr("does not fit")));
}

}  // namespace
