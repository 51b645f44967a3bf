// Groups the nodes that Pumice supports into as few partitions as a graph allows.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace pumice::engine {

struct Vertex {
  bool supported = false;
  bool reads_graph_input = false;
  std::vector<size_t> producers;  // Indices of earlier vertices.
};

// The indices of each partition's vertices, ascending. If every partition becomes one node, the graph stays acyclic.
// The time is linear in vertices and edges.
std::vector<std::vector<size_t>> partition(std::span<const Vertex> vertices);

}  // namespace pumice::engine
