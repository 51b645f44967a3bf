// When each node runs, and where its output lives meanwhile.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ir/graph.h"

namespace pumice::passes {

// For each node, the earliest level after all that it reads. Nodes of one level are independent, so a barrier is needed
// only between levels. Folded nodes run beforehand, and have levels of their own. So has each loop.
std::vector<int> schedule(const ir::Graph& graph);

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

// Memory that is in use from the start of one level to the end of another.
struct Lifetime {
  int64_t bytes = 0;
  int first_level = 0;
  int last_level = 0;
};

struct MemoryPlan {
  std::vector<int64_t> offsets;  // For each lifetime. Multiples of kMemoryAlignment.
  int64_t bytes = 0;
};
constexpr int64_t kMemoryAlignment = 256;

// Runs for every new set of sizes, so it is one sweep over the levels.
MemoryPlan plan_memory(std::span<const Lifetime> lifetimes);

}  // namespace pumice::passes
