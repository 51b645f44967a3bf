// Lowers a stage of a model to the IR. It takes the input shapes of one run, and the graph is valid for every run that
// passes the same guards.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <variant>
#include <vector>

#include "ir/graph.h"
#include "ir/symbols.h"
#include "ops/stage.h"

namespace pumice::ops {

// A small output that the host computes from the symbols, with no dispatch. The result of a Shape is one.
struct HostTensor {
  ir::DataType type{};
  std::vector<int64_t> shape;
  std::vector<ir::Expr> elements;
};

// An input of this stage that the next stage takes unchanged.
struct PassedInput {
  size_t index = 0;
};

using Result = std::variant<ir::TensorId, HostTensor, PassedInput>;

// How a run connects to the graph. The symbols are, in order: the size of every axis of every input, and then every
// element of each of `host_inputs`.
struct Interface {
  std::vector<size_t> host_inputs;  // Read by the host. Their shapes must be those of the compiled run.
  // The model's outputs or, where there is a next stage, that stage's inputs.
  std::vector<Result> results;
};

struct Lowered {
  ir::Graph graph;  // Its first tensors are the stage's inputs.
  // The guards that a run must pass. The passes add more, so read them only once the graph is optimised.
  ir::Symbols symbols;
  Interface interface;
  // The nodes that need a value to be read back from the device first, and those that depend on them.
  std::shared_ptr<const Stage> next_stage;  // Null if there are none.
};

// Gives the dense bytes of the stage's input `index` in the run being compiled.
using InputReader = std::function<std::vector<std::byte>(size_t index)>;

Lowered lower(const Stage& stage, std::span<const std::vector<int64_t>> input_shapes, const InputReader& read_input);

}  // namespace pumice::ops
