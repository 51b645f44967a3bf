// The bytes of a graph's tensors at one set of sizes. Many tensors have the same shape, and most a fixed one, so a new
// set of sizes has few to work out.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ir/graph.h"

namespace pumice::compiler {

class TensorSizes {
 public:
  // `graph` must outlive it. Tensors that fusion removed count too, since their readers may still compute indices into
  // them.
  explicit TensorSizes(const ir::Graph& graph);

  struct Measured {
    std::vector<int64_t> bytes;      // For each tensor.
    bool has_narrow_indices = true;  // All of them do.
    int64_t longest_axis = 0;
  };

  Measured at(ir::Evaluator& sizes) const;
  // Counts only the tensors of fixed shapes. Weights are computed before any free size is known.
  const Measured& fixed() const { return fixed_; }

 private:
  using Group = std::vector<ir::TensorId>;  // Tensors of one shape and storage type.

  void measure(std::span<const Group> groups, ir::Evaluator& sizes, Measured& measured) const;

  const ir::Graph& graph_;
  std::vector<Group> free_;
  Measured fixed_;
};

}  // namespace pumice::compiler
