// Recognises the reductions of a norm: the sum of a row, and then that of its squared deviations.
#pragma once

#include <optional>

#include "ir/graph.h"

namespace pumice::passes {

struct Moments {
  // If the node's first two reductions are those.
  static std::optional<Moments> match(const ir::Node& node);

  ir::Expr element;
  ir::Expr centre;  // What is taken off each element. It is made of the first reduction's result.
};

// Whether those are all of its reductions, with one centre for a row. large_norms.cc can then cut its rows.
bool has_only_moments(const ir::Node& node);

}  // namespace pumice::passes
