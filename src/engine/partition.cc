#include "engine/partition.h"

#include <algorithm>
#include <limits>

#include "base/error.h"

namespace pumice::engine {
namespace {

// Think of the graph as running in rounds. In each, the CPU first runs its vertices, and Pumice then runs one
// partition. So only an edge from Pumice to the CPU has to cross into a later round.
size_t delay(const Vertex& producer, const Vertex& consumer) {
  return producer.supported && !consumer.supported ? 1 : 0;
}

// A vertex is in round n only if some path to it leaves Pumice n times. No two of that path's stretches on Pumice can
// share a partition, so there is no grouping with fewer.
std::vector<size_t> earliest_rounds(std::span<const Vertex> vertices) {
  std::vector<size_t> rounds(vertices.size());
  for (size_t i = 0; i < vertices.size(); ++i) {
    for (const size_t producer : vertices[i].producers) {
      ensure(producer < i, "nodes are in topological order");
      rounds[i] = std::max(rounds[i], rounds[producer] + delay(vertices[producer], vertices[i]));
    }
  }
  return rounds;
}

// Moves work on constants alone, such as dequantising a weight, to its first reader's partition. There it is folded
// or fused; in the first partition it would be an output, computed in every run.
void postpone_constant_work(std::span<const Vertex> vertices, std::span<size_t> rounds) {
  std::vector<bool> constant(vertices.size());
  for (size_t i = 0; i < vertices.size(); ++i) {
    const Vertex& vertex = vertices[i];
    constant[i] = vertex.supported && !vertex.reads_graph_input &&
                  std::ranges::all_of(vertex.producers, [&](size_t producer) -> bool { return constant[producer]; });
  }

  constexpr size_t kUnread = std::numeric_limits<size_t>::max();
  std::vector<size_t> latest(vertices.size(), kUnread);
  for (size_t i = vertices.size(); i-- > 0;) {
    if (constant[i] && latest[i] != kUnread) rounds[i] = latest[i];
    for (const size_t producer : vertices[i].producers) {
      latest[producer] = std::min(latest[producer], rounds[i] - delay(vertices[producer], vertices[i]));
    }
  }
}

}  // namespace

std::vector<std::vector<size_t>> partition(std::span<const Vertex> vertices) {
  std::vector<size_t> rounds = earliest_rounds(vertices);
  postpone_constant_work(vertices, rounds);

  std::vector<std::vector<size_t>> partitions;
  for (size_t i = 0; i < vertices.size(); ++i) {
    if (!vertices[i].supported) continue;
    if (rounds[i] >= partitions.size()) partitions.resize(rounds[i] + 1);
    partitions[rounds[i]].push_back(i);
  }
  return partitions;
}

}  // namespace pumice::engine
