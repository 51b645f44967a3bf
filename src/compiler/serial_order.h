// Orders in which a run's tasks could go one at a time, and the memory that each order would take.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "compiler/schedule.h"

namespace pumice::compiler {

using Order = std::vector<Task*>;
// For each tensor, the bytes that it takes in the arena. That is 0 for inputs, outputs and weights.
using TensorBytes = std::span<const int64_t>;

// The memory around one task of an order.
struct Demand {
  int64_t before = 0;  // In use when the task starts.
  int64_t allocated = 0;
};
std::vector<Demand> demands_of(const ir::Graph& graph, const Order& order, TensorBytes bytes);

// ONNX Runtime's order pays no heed to memory: it may compute every term of a sum before it adds two. This one goes
// depth first, with the longest chain first as in Sethi-Ullman numbering, and runs at once whatever frees memory.
Order depth_first_order(const Order& graph_order, TensorBytes bytes);

}  // namespace pumice::compiler
