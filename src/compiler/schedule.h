// When each node runs. Nodes are grouped into levels, with a barrier between one level and the next.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ir/graph.h"

namespace pumice::compiler {

// For each node, the earliest level after all that it reads. Nodes of one level are independent, so a barrier is needed
// only between levels. Folded nodes run beforehand, and have levels of their own. So has each loop.
std::vector<int> earliest_levels(const ir::Graph& graph);

// A node that a run dispatches.
struct Task {
  size_t number = 0;  // The caller's.
  const ir::Node* node = nullptr;
  std::span<const ir::TensorId> tensors;  // Its inputs, and then its output.
  int64_t scratch_bytes = 0;
  int level = 0;

  std::span<const ir::TensorId> inputs() const { return tensors.first(tensors.size() - 1); }
};

// Running every node as early as it can keeps all that is independent alive at once. If that takes `arena_bytes`, and
// one node at a time would take far less at these sizes, this delays tasks, sorts them by level, and returns true.
bool limit_memory(const ir::Graph& graph, std::span<Task> tasks, ir::Evaluator& sizes, int64_t arena_bytes);

}  // namespace pumice::compiler
