#include "compiler/schedule.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/numbers.h"
#include "compiler/serial_order.h"

namespace pumice::passes {
namespace {

// Best fit, in an arena that grows at its end.
class Arena {
 public:
  int64_t take(int64_t bytes) {
    const auto fit = by_size_.lower_bound({bytes, 0});
    if (fit == by_size_.end()) {
      const auto last = by_offset_.rbegin();
      const int64_t offset = last != by_offset_.rend() && last->first + last->second == size_ ? last->first : size_;
      if (offset != size_) remove(offset);
      size_ = offset + bytes;
      return offset;
    }
    const auto [room, offset] = *fit;
    remove(offset);
    if (room > bytes) add(offset + bytes, room - bytes);
    return offset;
  }

  void give_back(int64_t offset, int64_t bytes) {
    if (by_offset_.contains(offset + bytes)) bytes += remove(offset + bytes);
    if (auto before = by_offset_.lower_bound(offset); before != by_offset_.begin()) {
      const auto [start, length] = *std::prev(before);
      if (start + length == offset) {
        offset = start;
        bytes += remove(start);
      }
    }
    add(offset, bytes);
  }

  int64_t size() const { return size_; }

 private:
  void add(int64_t offset, int64_t bytes) {
    by_offset_[offset] = bytes;
    by_size_.emplace(bytes, offset);
  }
  int64_t remove(int64_t offset) {
    const int64_t bytes = by_offset_.extract(offset).mapped();
    by_size_.erase({bytes, offset});
    return bytes;
  }

  // The same gaps, twice.
  std::map<int64_t, int64_t> by_offset_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
  int64_t size_ = 0;
};

// A level costs as much time as moving a few megabytes does, so it is not worth adding one to save less than this.
constexpr int64_t kNegligibleBytes = int64_t{8} << 20;

// Gives each node, in the graph's order, the earliest level after all that it reads.
class Levels {
 public:
  explicit Levels(const ir::Graph& graph) : graph_(graph), ready_(graph.tensors.size(), -1) {}

  int add(const ir::Node& node, std::span<const ir::TensorId> inputs) {
    const bool is_folded = graph_.tensors[node.output].is_known();
    if (!is_folded && std::exchange(loop_, node.loop) != node.loop) add_barrier();
    int level = is_folded ? 0 : first_free_;
    for (const ir::TensorId input : inputs) {
      if (graph_.tensors[input].is_known() == is_folded) level = std::max(level, ready_[input] + 1);
    }
    if (!is_folded) first_unused_ = std::max(first_unused_, level + 1);
    return ready_[node.output] = level;
  }

  // Later nodes run after all the earlier ones.
  void add_barrier() { first_free_ = first_unused_; }

 private:
  const ir::Graph& graph_;
  std::vector<int> ready_;  // For each tensor, its producer's level.
  int loop_ = -1;
  int first_free_ = 0;
  int first_unused_ = 0;
};

int64_t peak_of(const std::vector<Demand>& demands) {
  int64_t peak = 0;
  for (const Demand& demand : demands) peak = std::max(peak, demand.before + demand.allocated);
  return peak;
}

}  // namespace

std::vector<int> schedule(const ir::Graph& graph) {
  Levels earliest(graph);
  std::vector<int> levels;
  levels.reserve(graph.nodes.size());
  for (const ir::Node& node : graph.nodes) levels.push_back(earliest.add(node, node.inputs()));
  return levels;
}

bool limit_memory(const ir::Graph& graph, std::span<Task> tasks, ir::Evaluator& sizes, int64_t arena_bytes) {
  if (arena_bytes <= kNegligibleBytes) return false;
  // Ordinary networks need less than this, with their residuals, side branches and gaps between tensors.
  const auto is_reasonable = [&](int64_t needed) { return arena_bytes <= 2 * needed; };

  std::vector<int64_t> bytes(graph.tensors.size());
  for (const Task& task : tasks) {
    const ir::Tensor& home = graph.tensors[graph.home_of(task.node->output)];
    if (home.role == ir::Role::kIntermediate) bytes[task.node->output] = home.bytes(sizes);
    int64_t own = 0;  // No order needs less.
    for (const ir::TensorId id : task.tensors) own += id == task.node->updated ? 0 : bytes[id];
    if (is_reasonable(own)) return false;
  }

  Order order(graph.nodes.size());
  for (Task& task : tasks) order[task.node - graph.nodes.data()] = &task;
  std::erase(order, nullptr);
  std::vector<Demand> demands = demands_of(graph, order, bytes);
  Order other = depth_first_order(order, bytes);
  if (std::vector<Demand> others = demands_of(graph, other, bytes); peak_of(others) < peak_of(demands)) {
    order = std::move(other);
    demands = std::move(others);
  }
  const int64_t peak = peak_of(demands);
  if (is_reasonable(peak)) return false;

  // The order is cut into stretches that would fit even if nothing were freed, and tasks move only within their own.
  const int64_t limit = std::max(peak + peak / 4, kNegligibleBytes);
  Levels levels(graph);
  int64_t held = 0;
  for (size_t i = 0; i < order.size(); ++i) {
    held += demands[i].allocated;
    if (held > limit) {
      levels.add_barrier();
      held = demands[i].before + demands[i].allocated;
    }
    order[i]->level = levels.add(*order[i]->node, order[i]->inputs());
  }
  std::ranges::stable_sort(tasks, {}, &Task::level);
  return true;
}

MemoryPlan plan_memory(std::span<const Lifetime> lifetimes) {
  std::vector<int> starts = ir::iota(lifetimes.size());
  std::erase_if(starts, [&](int i) { return lifetimes[i].bytes == 0; });
  std::vector<int> ends = starts;
  std::ranges::stable_sort(starts, {}, [&](int i) { return std::pair(lifetimes[i].first_level, -lifetimes[i].bytes); });
  std::ranges::stable_sort(ends, {}, [&](int i) { return lifetimes[i].last_level; });
  const auto padded = [&](int i) { return round_up(lifetimes[i].bytes, kMemoryAlignment); };

  MemoryPlan plan{.offsets = std::vector<int64_t>(lifetimes.size())};
  Arena arena;
  auto ending = ends.begin();
  for (const int starting : starts) {
    for (; lifetimes[*ending].last_level < lifetimes[starting].first_level; ++ending) {
      arena.give_back(plan.offsets[*ending], padded(*ending));
    }
    plan.offsets[starting] = arena.take(padded(starting));
  }
  plan.bytes = arena.size();
  return plan;
}

}  // namespace pumice::passes
