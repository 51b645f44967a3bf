// When each node runs. Nodes are grouped into levels, with a barrier between one level and the next.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ir/graph.h"

namespace pumice::compiler {

// For each node, the earliest level that comes after the producers of all its inputs. The nodes that compute weights
// run beforehand, so their levels are counted apart. The nodes of a loop share no level with any outside it.
std::vector<int> earliest_levels(const ir::Graph& graph);

// A node that a run dispatches.
struct Task {
  size_t number = 0;  // For the caller, to know the task again after they are sorted.
  const ir::Node* node = nullptr;
  std::span<const ir::TensorId> tensors;   // Its inputs, and then its output.
  std::span<const ir::TensorId> in_arena;  // The homes of those that are intermediate.
  int64_t scratch_bytes = 0;
  int level = 0;

  std::span<const ir::TensorId> inputs() const { return tensors.first(tensors.size() - 1); }
};

// When every node runs as early as it can, the tensors of all independent branches are alive at once. `arena_bytes` is
// what that takes. If running one node at a time would take far less at these sizes, this moves some tasks to later
// levels, sorts the tasks by level, and returns true.
bool limit_memory(const ir::Graph& graph, std::span<Task> tasks, std::span<const int64_t> tensor_bytes,
                  int64_t arena_bytes);

}  // namespace pumice::compiler
