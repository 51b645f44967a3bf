// Recognises the Contracts that are 3x3 convolutions of stride 1, whatever has been fused into them.
#pragma once

#include <optional>

#include "ir/graph.h"
#include "passes/precision/uses.h"

namespace pumice::passes {

constexpr int kTaps = 3;  // Along each axis.

// The node's loops, by what they run over. Its lhs depends on `pixel` and `tap` only through their sum.
struct Convolution {
  ir::Index groups;
  ir::Index images;  // In three dimensions, also the depth.
  ir::Index pixel;   // The row and the column of an output.
  ir::Index filters;
  ir::Index tap;       // The row and the column in a filter.
  ir::Index channels;  // In three dimensions, also the tap along the depth.

  // Nothing unless the node multiplies floats, and the numbers of its groups, filters and channels are fixed.
  static std::optional<Convolution> match(const ir::Node& node);
};

// Whether the convolution may be computed from sums of its weights. Rounding then depends on where a pixel is, so equal
// windows need not give equal outputs.
bool may_regroup(const ir::Graph& graph, const ir::Node& node, const Uses& uses);

// How many iterations the loops have together.
ir::Dim count_of(const ir::Index& loops);

}  // namespace pumice::passes
