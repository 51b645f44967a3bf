#include "engine/partition.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

namespace pumice::engine {
namespace {

using Partitions = std::vector<std::vector<size_t>>;

Vertex gpu(std::vector<size_t> producers = {}) { return {true, producers.empty(), std::move(producers)}; }
Vertex cpu(std::vector<size_t> producers = {}) { return {false, producers.empty(), std::move(producers)}; }
Vertex gpu_on_constants() { return {.supported = true}; }

std::vector<Vertex> random_graph(std::mt19937& random, size_t size) {
  std::vector<Vertex> vertices(size);
  for (size_t i = 0; i < size; ++i) {
    vertices[i].supported = random() % 5 < 3;
    vertices[i].reads_graph_input = random() % 2 == 0;
    for (size_t edges = i > 0 ? random() % 3 : 0; edges > 0; --edges) vertices[i].producers.push_back(random() % i);
  }
  return vertices;
}

// Merges each partition into one node, then removes nodes that nothing points at for as long as there are any.
bool stays_acyclic(const std::vector<Vertex>& vertices, const Partitions& partitions) {
  std::vector<size_t> merged(vertices.size());
  for (size_t i = 0; i < merged.size(); ++i) merged[i] = i;
  for (const auto& members : partitions) {
    for (const size_t member : members) merged[member] = members.front();
  }
  std::vector<std::pair<size_t, size_t>> edges;
  for (size_t i = 0; i < vertices.size(); ++i) {
    for (const size_t producer : vertices[i].producers) {
      if (merged[producer] != merged[i]) edges.emplace_back(merged[producer], merged[i]);
    }
  }
  while (true) {
    std::vector<bool> pointed_at(vertices.size());
    for (const auto& edge : edges) pointed_at[edge.second] = true;
    if (std::erase_if(edges, [&](const auto& edge) { return !pointed_at[edge.first]; }) == 0) return edges.empty();
  }
}

// Tries every way to put the supported vertices from `next` on into `partitions`.
bool can_group(const std::vector<Vertex>& vertices, Partitions& partitions, size_t next = 0) {
  if (next == vertices.size()) return stays_acyclic(vertices, partitions);
  if (!vertices[next].supported) return can_group(vertices, partitions, next + 1);
  for (auto& members : partitions) {
    members.push_back(next);
    if (can_group(vertices, partitions, next + 1)) return true;
    members.pop_back();
  }
  return false;
}

TEST(Partition, NothingSupported) {
  EXPECT_EQ(partition({}), Partitions{});
  EXPECT_EQ(partition(std::vector{cpu(), cpu({0})}), Partitions{});
}

TEST(Partition, UnconnectedVerticesShareAPartition) {
  EXPECT_EQ(partition(std::vector{gpu(), cpu(), gpu({1}), cpu({0})}), (Partitions{{0, 2}}));
}

TEST(Partition, APathThroughTheCpuSplits) {
  EXPECT_EQ(partition(std::vector{gpu(), cpu({0}), gpu({0, 1})}), (Partitions{{0}, {2}}));
}

TEST(Partition, WorkOnConstantsJoinsItsFirstReader) {
  EXPECT_EQ(partition(std::vector{gpu_on_constants(), gpu({0}), gpu(), cpu({2}), gpu({1, 3})}),
            (Partitions{{2}, {0, 1, 4}}));
}

TEST(Partition, RandomGraphsAreCoveredOnceAndStayAcyclic) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): failures must repeat.
  for (int trial = 0; trial < 500; ++trial) {
    const std::vector<Vertex> vertices = random_graph(random, 1 + random() % 60);
    const Partitions partitions = partition(vertices);
    std::vector<int> times_claimed(vertices.size());
    for (const auto& members : partitions) {
      ASSERT_FALSE(members.empty()) << "trial " << trial;
      ASSERT_TRUE(std::ranges::is_sorted(members)) << "trial " << trial;
      for (const size_t member : members) ++times_claimed[member];
    }
    for (size_t i = 0; i < vertices.size(); ++i) ASSERT_EQ(times_claimed[i], vertices[i].supported ? 1 : 0);
    ASSERT_TRUE(stays_acyclic(vertices, partitions)) << "trial " << trial;
  }
}

TEST(Partition, NoGroupingHasFewerPartitions) {
  std::mt19937 random(2);  // NOLINT(bugprone-random-generator-seed): failures must repeat.
  for (int trial = 0; trial < 500; ++trial) {
    const std::vector<Vertex> vertices = random_graph(random, 12);
    const size_t count = partition(vertices).size();
    if (count == 0) continue;
    Partitions fewer(count - 1);
    ASSERT_FALSE(can_group(vertices, fewer)) << "trial " << trial;
  }
}

// Large enough that anything quadratic would be noticed.
TEST(Partition, ALongChainWithSkipConnections) {
  std::vector<Vertex> vertices{gpu()};
  for (size_t i = 1; i < 200'000; ++i) vertices.push_back(i % 2 == 0 ? gpu({i - 1, i / 2}) : cpu({i - 1}));
  EXPECT_EQ(partition(vertices).size(), 100'000U);
}

}  // namespace
}  // namespace pumice::engine
