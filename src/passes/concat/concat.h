// Recognises a formula that is made of parts along one axis, whatever was fused into those.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "ir/graph.h"

namespace pumice::passes {

struct Concat {
  struct Part {
    ir::Dim begin;
    ir::Dim end;
    ir::Expr value;  // Over the node's own loops.
  };

  static std::optional<Concat> match(const ir::Node& node);

  size_t axis = 0;
  std::vector<Part> parts;  // In order. There are at least two.
};

}  // namespace pumice::passes
