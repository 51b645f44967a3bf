#include "compiler/schedule.h"

#include <algorithm>
#include <utility>

#include "compiler/serial_order.h"

namespace pumice::compiler {
namespace {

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
      if (node.only_adds && input == node.updated) continue;
      if (graph_.tensors[input].is_known() == is_folded) level = std::max(level, ready_[input] + 1);
    }
    if (!is_folded) first_unused_ = std::max(first_unused_, level + 1);
    ready_[node.output] = node.only_adds ? std::max(level, ready_[node.updated]) : level;
    return level;
  }

  // Later nodes run after all the earlier ones.
  void add_barrier() { first_free_ = first_unused_; }

 private:
  const ir::Graph& graph_;
  std::vector<int> ready_;  // For each tensor, the level after which it is complete.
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

std::vector<int> earliest_levels(const ir::Graph& graph) {
  Levels earliest(graph);
  std::vector<int> levels;
  levels.reserve(graph.nodes.size());
  for (const ir::Node& node : graph.nodes) levels.push_back(earliest.add(node, node.inputs()));
  return levels;
}

bool limit_memory(const ir::Graph& graph, std::span<Task> tasks, std::span<const int64_t> tensor_bytes,
                  int64_t arena_bytes) {
  if (arena_bytes <= kNegligibleBytes) return false;
  // Ordinary networks stay within a factor of two, even with their residuals, side branches and gaps between tensors.
  const auto is_reasonable = [&](int64_t needed) { return arena_bytes <= 2 * needed; };

  std::vector<int64_t> bytes(graph.tensors.size());
  for (const Task& task : tasks) {
    const ir::TensorId home = graph.home_of(task.node->output);
    if (graph.tensors[home].role == ir::Role::kIntermediate) bytes[task.node->output] = tensor_bytes[home];
    int64_t own = 0;  // The task's inputs and output. No order of the tasks can need less than that.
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

  // Cuts the serial order into stretches that stay within the limit even if nothing in them is freed. Tasks of one
  // stretch may share levels, but a barrier parts it from the next.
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

}  // namespace pumice::compiler
