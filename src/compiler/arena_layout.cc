#include "compiler/arena_layout.h"

#include <algorithm>

#include "base/numbers.h"

namespace pumice::compiler {
namespace {

struct Levels {
  int first = INT32_MAX;
  int last = 0;
};

std::vector<Levels> levels_of_loops(const ir::Graph& graph, std::span<const Task> tasks) {
  std::vector<Levels> loops(graph.loops.size());
  for (const Task& task : tasks) {
    if (task.node->loop < 0) continue;
    Levels& levels = loops[task.node->loop];
    levels = {std::min(levels.first, task.level), task.level};
  }
  return loops;
}

}  // namespace

ArenaLayout::ArenaLayout(const ir::Graph& graph, std::span<const Task> tasks, std::span<const int64_t> tensor_bytes,
                         int64_t header_bytes, int64_t guard_bytes)
    : blocks_(graph.tensors.size(), -1), start_(round_up(header_bytes, kMemoryAlignment)) {
  const std::vector<Lifetime> lifetimes = find_lifetimes(graph, tasks, tensor_bytes);
  memory_ = plan_memory(lifetimes);
  unguarded_bytes_ = memory_.bytes;
  if (guard_bytes > 0) place_between_guard_bytes(lifetimes, guard_bytes);
}

std::vector<Lifetime> ArenaLayout::find_lifetimes(const ir::Graph& graph, std::span<const Task> tasks,
                                                  std::span<const int64_t> tensor_bytes) {
  std::vector<Lifetime> lifetimes;
  lifetimes.reserve(2 * tasks.size());
  for (const Task& task : tasks) lifetimes.push_back({task.scratch_bytes, task.level, task.level});

  const std::vector<Levels> loops = levels_of_loops(graph, tasks);
  std::vector<int> made_in_loop(graph.tensors.size(), -1);
  for (const Task& task : tasks) {
    for (const ir::TensorId id : task.in_arena) {
      if (blocks_[id] < 0) {
        blocks_[id] = static_cast<int>(lifetimes.size());
        lifetimes.push_back({tensor_bytes[id], task.level});
        made_in_loop[id] = task.node->loop;
      }
      // A tensor that was made before a loop must last through every iteration.
      Lifetime& lifetime = lifetimes[blocks_[id]];
      const int loop = task.node->loop;
      lifetime.last_level = loop >= 0 && lifetime.first_level < loops[loop].first ? loops[loop].last : task.level;
      // So must one that is read after the loop that makes it, since each iteration may have stored a part.
      if (const int maker = made_in_loop[id]; maker >= 0 && maker != loop) lifetime.first_level = loops[maker].first;
    }
  }
  return lifetimes;
}

// No memory is used twice, so that a stray write cannot be overwritten before the host looks for it.
void ArenaLayout::place_between_guard_bytes(std::span<const Lifetime> lifetimes, int64_t guard_bytes) {
  memory_ = {};
  for (const Lifetime& lifetime : lifetimes) {
    const int64_t end =
        memory_.offsets.emplace_back(memory_.bytes) + round_up(lifetime.bytes, program::kTensorAlignment);
    memory_.bytes = round_up(end + guard_bytes, kMemoryAlignment);
    gaps_.push_back({start_ + end, memory_.bytes - end});
  }
}

}  // namespace pumice::compiler
