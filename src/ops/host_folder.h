// Turns small tensors into values that the host can work out.
//
// No operator has a second, host implementation. To learn an element of Concat(Gather(Shape(x), 0), [-1]), the
// folder follows the formulas that those operators lowered to, until only sizes, constants and small inputs are left.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "ir/graph.h"
#include "ops/symbols.h"

namespace pumice::ops {

// Gives the dense bytes of the model's input `index` in the run being compiled.
using InputReader = std::function<std::vector<std::byte>(size_t index)>;

class HostFolder {
 public:
  // The model's inputs are the graph's first tensors, in order.
  HostFolder(const ir::Graph& graph, Symbols& symbols, InputReader read_input)
      : graph_(graph), symbols_(symbols), read_input_(std::move(read_input)) {}

  enum class Inputs : bool { kOnlyThoseRead, kMayRead };
  // The elements in row-major order, each a uniform expression. Nothing if the device must compute them first.
  std::optional<std::vector<ir::Expr>> elements(ir::TensorId tensor, Inputs inputs);

  // The inputs whose elements have become symbols, in the order of those symbols.
  const std::vector<size_t>& inputs_read() const { return inputs_read_; }

 private:
  ir::Expr element(ir::TensorId tensor, const ir::Index& index);
  ir::Expr input_element(ir::TensorId tensor, const ir::Index& index);
  ir::Expr unrolled(const ir::Node& node, const ir::Index& index);
  ir::Expr without_loads(const ir::Expr& expr);

  const ir::Graph& graph_;
  Symbols& symbols_;
  InputReader read_input_;
  std::vector<size_t> inputs_read_;
  std::map<ir::TensorId, std::vector<ir::Expr>> input_elements_;
  std::unordered_map<Digest, ir::Expr> known_;

  // Of the call in progress.
  Inputs inputs_{};
  ir::TensorId wanted_ = -1;
  int depth_ = 0;
  int64_t budget_ = 0;
};

}  // namespace pumice::ops
