// What each float of a lowered graph is used for, which decides how exactly it must be computed and stored.
//
// It is worked out before fusion, while a node is still one operator. Tensors keep their numbers, so it holds after.
#pragma once

#include <vector>

#include "ir/graph.h"

namespace pumice::passes {

// Unless its comment says otherwise, a use reaches back to the matrix products that the value comes from.
struct Use {
  bool operand = false;    // Of a matrix product.
  bool output = false;     // Reaches back only to a norm or a softmax.
  bool compared = false;   // Or sorted, quantised or cut: the least change may change a result altogether.
  bool whole = false;      // Cut to a whole number, or tested for equality. Reaches back only to a norm.
  bool angle = false;      // Likewise.
  bool exponent = false;   // As a score of a softmax is.
  bool logarithm = false;  // Also reaches through a product of powers, such as a bank of mel filters.
  bool divisor = false;    // Reaches back only through copies.
};

struct Uses {
  explicit Uses(const ir::Graph& graph);

  std::vector<Use> of_tensor;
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
