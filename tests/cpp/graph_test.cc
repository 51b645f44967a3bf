// The printer and the verifier.
#include "ir/graph.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "ir/print.h"
#include "ir/verify.h"

namespace pumice::ir {
namespace {

class SmallGraph : public testing::Test {
 protected:
  SmallGraph() {
    const Shape shape{Dim::symbol(0, {1, INT32_MAX}), 4};
    const Index i = variables_over(shape);
    const Expr shared = exp(graph.load(graph.add_tensor(DataType::kFloat32, shape, Role::kInput), i));
    const TensorId square = graph.add_map(DataType::kFloat32, shape, shared * shared, {"square"});
    graph.nodes.push_back({.origins = {"total"},
                           .kept = {i[0]},
                           .reduced = {i[1]},
                           .primitive = Reduce{{{Op::kAdd, graph.load(square, i)}}},
                           .output = graph.add_tensor(DataType::kFloat32, {shape[0]}, Role::kOutput),
                           .position = {i[0]},
                           .value = Expr::result(0, DataType::kFloat32) / 4});
    verify(graph, "the test");
  }

  Node& total() { return graph.nodes[1]; }
  Expr& term() { return total().as<Reduce>()->reductions[0].term; }
  void expect_broken(const char* rule) const {
    EXPECT_THAT([&] { verify(graph, "the test"); },
                testing::ThrowsMessage<Error>(testing::AllOf(testing::HasSubstr("total"), testing::HasSubstr(rule))));
  }

  Graph graph;
};

TEST_F(SmallGraph, EachPhaseHasItsRules) {
  total().primitive = Contract{term(), term()};
  verify(graph, "the test");
  graph.phase = Phase::kFlattened;
  expect_broken("the loops of a GEMM");

  const Dim row = total().kept[0];
  total().kept = {0, row, 0};
  expect_broken("only lhs runs along M");
  total().kept = {row, 0, 0};
  verify(graph, "the test");

  total().as<Contract>()->packed_rhs = true;
  expect_broken("packed last");
}

TEST_F(SmallGraph, Prints) {
  EXPECT_EQ(to_string(graph), R"(input t0: float32[s0, 4]
tensor t1: float32[s0, 4]
map (i0 < s0, i1 < 4) over () from ["square"]
  e0 = exp(t0[i0, i1])
  t1[i0, i1] = mul(e0, e0)

output t2: float32[s0]
reduce (i0 < s0) over (i1 < 4) from ["total"]
  result0 = add over t1[i0, i1]
  t2[i0] = div(result0, 4)

)");
}

TEST_F(SmallGraph, MustWriteBeforeItReads) {
  std::swap(graph.nodes[0], graph.nodes[1]);
  expect_broken("written before it is read");
}

TEST_F(SmallGraph, MustWriteOnce) {
  graph.nodes.push_back(total());
  expect_broken("written once");
}

TEST_F(SmallGraph, MustNotStoreAReducedVariable) {
  total().value = term();
  expect_broken("in scope");
}

TEST_F(SmallGraph, MustNotUseAnUnfinishedResult) {
  term() = total().value;
  expect_broken("finished before it is used");
}

TEST_F(SmallGraph, MustLoadWithTheTensorsRank) {
  term() = graph.load(1, total().kept);
  expect_broken("a load has its tensor's rank");
}

TEST_F(SmallGraph, MustKeepItsOutputDense) {
  graph.tensors[2].storage = DataType::kFloat16;
  expect_broken("dense");
}

TEST_F(SmallGraph, MustNotFoldWhatARunComputes) {
  graph.tensors[2].role = Role::kFolded;
  expect_broken("made of known ones");
}

TEST(Print, Dims) {
  const Dim n = Dim::symbol(0, {1, INT32_MAX});
  EXPECT_EQ(to_string(Shape{n * n * 3 - n - 2, floor_div(n + 1, 2), mod(n, 8)}),
            "[3*s0*s0 - s0 - 2, ((s0 + 1) / 2), (s0 % 8)]");
}

}  // namespace
}  // namespace pumice::ir
