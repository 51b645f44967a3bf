#include "compiler/serial_order.h"

#include <algorithm>
#include <utility>

namespace pumice::compiler {
namespace {

// What moves as a whole: a task, or all those of a loop.
struct Unit {
  std::span<Task* const> tasks;
  std::vector<ir::TensorId> inputs;  // That it does not compute itself.
  std::vector<int> before;           // The units that it must follow, the deepest first.
  std::vector<int> after;
  int64_t allocated = 0;
  size_t waits_for = 0;
  bool is_done = false;
};

class DepthFirst {
 public:
  DepthFirst(const Order& order, TensorBytes bytes)
      : bytes_(bytes), producers_(bytes.size(), -1), readers_(bytes.size()), readers_left_(bytes.size()) {
    for (auto first = order.begin(), end = first; first != order.end(); first = end) {
      const int loop = (*first)->node->loop;
      end =
          std::find_if(first + 1, order.end(), [&](const Task* task) { return loop < 0 || task->node->loop != loop; });
      add_unit({first, end});
    }
  }

  Order run() && {
    for (int root = 0; root < std::ssize(units_); ++root) {
      if (!units_[root].after.empty()) continue;
      // Each entry is a unit, and how many of those before it have been visited.
      for (std::vector<std::pair<int, size_t>> path{{root, 0}}; !path.empty();) {
        const auto [number, visited] = path.back();
        if (!units_[number].is_done && visited < units_[number].before.size()) {
          ++path.back().second;
          path.emplace_back(units_[number].before[visited], 0);
        } else {
          if (!units_[number].is_done) emit_and_free(number);
          path.pop_back();
        }
      }
    }
    return std::move(order_);
  }

 private:
  void add_unit(std::span<Task* const> tasks) {
    const auto number = static_cast<int>(units_.size());
    Unit& unit = units_.emplace_back(Unit{tasks});
    const auto follow = [&](int other) {
      if (other < 0 || other == number || (!units_[other].after.empty() && units_[other].after.back() == number))
        return;
      units_[other].after.push_back(number);
      unit.before.push_back(other);
    };
    for (const Task* task : tasks) {
      for (const ir::TensorId id : task->inputs()) {
        if (producers_[id] == number || (!readers_[id].empty() && readers_[id].back() == number)) continue;
        follow(producers_[id]);
        unit.inputs.push_back(id);
        readers_[id].push_back(number);
        ++readers_left_[id];
      }
      const ir::Node& node = *task->node;
      producers_[node.output] = number;
      unit.allocated += bytes_[node.output];
    }
    std::ranges::stable_sort(unit.before, std::greater(), [&](int other) { return units_[other].tasks.back()->level; });
    unit.waits_for = unit.before.size();
  }

  // Whether running it frees as much as it allocates. Each remaining reader of a tensor is credited an equal share of
  // it.
  bool frees_memory(const Unit& unit) const {
    int64_t freed = 0;
    for (const ir::TensorId id : unit.inputs) freed += bytes_[id] / readers_left_[id];
    return freed >= unit.allocated;
  }

  void emit_and_free(int first) {
    for (std::vector<int> pending{first}; !pending.empty();) {
      const int number = pending.back();
      pending.pop_back();
      Unit& unit = units_[number];
      if (unit.is_done || unit.waits_for > 0 || (number != first && !frees_memory(unit))) continue;
      unit.is_done = true;
      order_.insert(order_.end(), unit.tasks.begin(), unit.tasks.end());
      for (const ir::TensorId id : unit.inputs) {
        if (--readers_left_[id] == 1) pending.insert(pending.end(), readers_[id].begin(), readers_[id].end());
      }
      for (const int later : unit.after) {
        if (--units_[later].waits_for == 0) pending.push_back(later);
      }
    }
  }

  TensorBytes bytes_;
  std::vector<Unit> units_;
  // For each tensor.
  std::vector<int> producers_;
  std::vector<std::vector<int>> readers_;
  std::vector<int> readers_left_;
  Order order_;
};

}  // namespace

std::vector<Demand> demands_of(const ir::Graph& graph, const Order& order, TensorBytes bytes) {
  std::vector<size_t> last_use(bytes.size());
  for (size_t i = 0; i < order.size(); ++i) {
    for (const ir::TensorId id : order[i]->tensors) last_use[graph.home_of(id)] = i;
  }
  std::vector<Demand> demands(order.size());
  std::vector<int64_t> freed(order.size());
  int64_t in_use = 0;
  for (size_t i = 0; i < order.size(); ++i) {
    const ir::Node& node = *order[i]->node;
    const int64_t output = node.updated < 0 ? bytes[node.output] : 0;
    demands[i] = {in_use, output + order[i]->scratch_bytes};
    freed[last_use[graph.home_of(node.output)]] += output;
    in_use += output - freed[i];
  }
  return demands;
}

Order depth_first_order(const Order& graph_order, TensorBytes bytes) { return DepthFirst(graph_order, bytes).run(); }

}  // namespace pumice::compiler
