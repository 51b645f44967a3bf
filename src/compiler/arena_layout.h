// Where everything lies in a plan's arena. program/plan.h has a picture.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "compiler/memory_plan.h"
#include "compiler/schedule.h"
#include "program/plan.h"

namespace pumice::compiler {

class ArenaLayout {
 public:
  // `tasks` are in order of level. `header_bytes` are left free at the start, and `guard_bytes` after each block.
  ArenaLayout(const ir::Graph& graph, std::span<const Task> tasks, std::span<const int64_t> tensor_bytes,
              int64_t header_bytes, int64_t guard_bytes);

  bool holds(ir::TensorId id) const { return blocks_[id] >= 0; }
  // Offsets into the arena.
  int64_t tensor(ir::TensorId id) const { return start_ + memory_.offsets[blocks_[id]]; }
  int64_t scratch(size_t task) const { return start_ + memory_.offsets[task]; }
  int64_t end() const { return start_ + memory_.bytes; }

  // What the tensors and the scratch memory would take with no guard bytes, which must not change the schedule.
  int64_t unguarded_bytes() const { return unguarded_bytes_; }
  const std::vector<program::Plan::Gap>& gaps() const { return gaps_; }

 private:
  std::vector<Lifetime> find_lifetimes(const ir::Graph& graph, std::span<const Task> tasks,
                                       std::span<const int64_t> tensor_bytes);
  void place_between_guard_bytes(std::span<const Lifetime> lifetimes, int64_t guard_bytes);

  // There is a block for each task's scratch memory, and then one for each intermediate tensor.
  std::vector<int> blocks_;  // For each tensor, its block or -1.
  int64_t start_;
  MemoryPlan memory_;
  int64_t unguarded_bytes_ = 0;
  std::vector<program::Plan::Gap> gaps_;
};

}  // namespace pumice::compiler
