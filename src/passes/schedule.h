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
