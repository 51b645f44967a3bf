// How the GEMM and attention kernels reach their operands and their output: in vectors, and safely past the edges.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "ir/loops.h"
#include "ir/rewrite.h"
#include "kernels/codegen/code_writer.h"

namespace pumice::kernels {

// One of a node's loops, cut into blocks. The last block may reach past the end.
struct Axis {
  const char* name;  // Of the skeleton's index.
  ir::Dim variable;
  int block = 1;
  // Whether an operand must be zero past the end. Otherwise the results there are dropped, and any value will do.
  bool is_summed = false;
  int readable_to = 1;  // The operand itself holds zeros up to a multiple of this.

  ir::Dim extent() const { return ir::extent_of(variable); }
  ir::Dim blocks() const { return ceil_div(extent(), block); }
  // The first index of the block that the skeleton's index numbers.
  ir::Dim block_start(CodeWriter& code) const { return code.argument(name, blocks()) * block; }
};

// A node's loops at one index each.
class Point {
 public:
  Point(const CodeWriter& code, std::span<const Axis> axes, const ir::Index& index);

  // Safe to evaluate, and zero past the end of a summed axis.
  ir::Expr operator()(const ir::Expr& expr) { return branch(in_sum_, clamped_(expr), 0); }
  const ir::Expr& in_bounds() const { return in_bounds_; }
  ir::Index position_of(const ir::Node& node) { return exact_(node.position); }

 private:
  ir::Rewriter clamped_;
  ir::Rewriter exact_;
  ir::Expr in_sum_ = ir::truth(true);
  ir::Expr in_bounds_ = ir::truth(true);
};

// The lengths and positions that a mask reads for each entry of the batch. A driver does not hoist a checked load out
// of a loop, so the skeleton loads them once.
class Invariants {
 public:
  Invariants() = default;
  Invariants(const ir::Expr& masked, const Axis& batch);

  // Fills the holes `invariants`, with their declarations, and `load_invariants`.
  Holes write(ShaderWriter& shader) const;
  void assume(CodeWriter& code, const ir::Dim& entry) const;

 private:
  Axis batch_{};
  std::vector<ir::Expr> values_;
};

// Code that sets the array `chunks` to one thread's share of a block of the operand. The block is in lines of 16-byte
// chunks, and the `threads` take turns at them, `run` neighbours at a time. All of them are spelled out, so that the
// index algebra finds what their addresses share: drivers do not.
std::string write_fetch(ShaderWriter& shader, const ir::Expr& operand, int components, int threads, const Axis& batch,
                        const Axis& lines, const Axis& along, int run = 1, const Invariants& invariants = {});

// Stores the node's value at a point. Its loads are made before the bounds test, so they can overlap with others.
void write_store(CodeWriter& code, const ir::Node& node, const ir::Expr& value, Point& point,
                 const ir::Expr& condition = ir::truth(true));

// Code that stores the node's value, given its `result` in the array `sum`. The skeleton's indices count elements,
// and for the last axis vectors.
std::string write_epilogue(ShaderWriter& shader, const ir::Expr& result, int components, std::span<const Axis> axes);

// The index for such a skeleton.
ir::Index element_arguments(CodeWriter& code, std::span<const Axis> axes);

}  // namespace pumice::kernels
