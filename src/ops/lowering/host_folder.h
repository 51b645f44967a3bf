// Constant folding with symbols: turns the elements of a small tensor into expressions that the host can evaluate.
//
// No operator has a second implementation for the host. To learn an element of Concat(Gather(Shape(x), 0), [-1]), the
// folder follows the formulas that those operators lowered to, until only sizes, constants and small inputs are left.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "ir/graph.h"
#include "ir/symbols.h"
#include "ops/lower.h"

namespace pumice::ops {

class HostFolder {
 public:
  // The stage's inputs are the graph's first tensors, in order.
  HostFolder(const ir::Graph& graph, ir::Symbols& symbols, InputReader read_input)
      : graph_(graph), symbols_(symbols), read_input_(std::move(read_input)) {}

  // Whether folding may read more of the stage's inputs on the host, which every run of the program must then do.
  enum class Inputs : bool { kOnlyThoseRead, kMayRead };
  // The elements in row-major order, as expressions of symbols and literals. Empty if only the device can compute them.
  std::optional<std::vector<ir::Expr>> elements(ir::TensorId tensor, Inputs inputs);

  // The inputs whose elements have become symbols, in the order of those symbols.
  const std::vector<size_t>& inputs_read() const { return inputs_read_; }

 private:
  ir::Expr element(ir::TensorId tensor, const ir::Index& index);
  ir::Expr input_element(ir::TensorId tensor, const ir::Index& index);
  ir::Expr unrolled(const ir::Node& node, const ir::Index& index);
  ir::Expr without_loads(const ir::Expr& expr);

  const ir::Graph& graph_;
  ir::Symbols& symbols_;
  InputReader read_input_;
  std::vector<size_t> inputs_read_;
  std::map<ir::TensorId, std::vector<ir::Expr>> input_elements_;
  std::unordered_map<Digest, ir::Expr> known_;

  // The state of the current call to `elements`.
  Inputs inputs_{};
  ir::TensorId wanted_ = -1;
  int depth_ = 0;
  int64_t budget_ = 0;
};

}  // namespace pumice::ops
