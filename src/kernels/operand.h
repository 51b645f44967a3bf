// An operand of a matrix product, as the kernels fetch it: in 16-byte chunks, with zeros past its edges.
#pragma once

#include <string>

#include "ir/rewrite.h"
#include "kernels/code_writer.h"

namespace pumice::kernels {

// One of a kernel's loops.
struct Axis {
  const char* name;  // Of the index in the skeleton.
  ir::Dim variable;
  int tile = 1;         // The skeleton may go past the end, up to a multiple of this.
  int readable_to = 1;  // And the operand itself holds zeros up to a multiple of this.
};

// The node's variables in terms of the skeleton's indices, of which `vectorised` counts vectors.
struct TileLoops {
  TileLoops(CodeWriter& code, int lanes, const std::vector<Axis>& axes, size_t vectorised);

  ir::Rewriter bind;
  ir::Expr in_bounds = ir::truth(true);
};

// Code that sets `chunk`.
std::string write_fetch(ShaderWriter& shader, const ir::Expr& operand, int lanes, const std::vector<Axis>& axes,
                        size_t vectorised);

// Code that stores the node's value, given its result in the array `sum`. The last axis is vectorised.
std::string write_finish(ShaderWriter& shader, const ir::Node& node, int result, int lanes,
                         const std::vector<Axis>& axes);

}  // namespace pumice::kernels
