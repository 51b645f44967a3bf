// What each float of a lowered graph is used for.
//
// It is worked out before fusion, while a node is still one operator. Tensors keep their numbers, so it holds after.
#pragma once

#include <vector>

#include "ir/graph.h"
#include "ir/use.h"

namespace pumice::passes {

struct Uses {
  explicit Uses(const ir::Graph& graph);

  std::vector<ir::Use> of_tensor;
  // Sums over rows and powers, and what follows from one alone. They overflow where the values behind them do not.
  std::vector<bool> is_statistic;
};

// A product of floats that gains from matrix units. An outer product does not.
bool is_matrix_product(const ir::Node& node);

// Whether each element that `node` stores is one of a tensor of the same type, but for its sign, or a literal.
bool is_copy(const ir::Graph& graph, const ir::Node& node);

// Whether `node` itself compares a float, or cuts one to a whole number.
bool is_discontinuous(const ir::Node& node);

}  // namespace pumice::passes
