// Copies of a product's weight, with its columns and depth cut into digits and those in the order that a kernel wants.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "ir/graph.h"

namespace pumice::passes {

struct Digit {
  enum Of : uint8_t { kColumn = 1, kDepth } of{};
  int64_t place = 0;
  int64_t radix = 0;  // 0 for the first, which takes whatever is left.
};

// Stores `value`, which is over the product's batch, column and depth, and returns the load that stands for it. Digits
// go from the outermost; those left out are 0. Past the ends it holds zeros, up to a multiple of `depth_multiple`.
ir::Expr pack(ir::Graph& graph, const ir::Node& product, const std::vector<Digit>& digits, const ir::Expr& value,
              ir::DataType storage, int64_t depth_multiple = 1);

// A constant whose elements can be read from its packed copy instead, as those of a tied embedding are.
struct Tie {
  ir::TensorId source = -1;
  std::function<ir::Expr(const ir::Dim& offset)> element;
};

}  // namespace pumice::passes
