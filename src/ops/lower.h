// Lowers a stage of a model to the IR, for the input shapes of one run and all others that pass the same guards.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "ir/graph.h"
#include "ops/host_folder.h"
#include "ops/stage.h"

namespace pumice::ops {

// An output that the host works out, with no dispatch.
struct HostTensor {
  ir::DataType type{};
  std::vector<int64_t> shape;
  std::vector<ir::Expr> elements;
};

// An input that goes on to the next stage as it is.
struct PassedInput {
  size_t index = 0;
};

using Result = std::variant<ir::TensorId, HostTensor, PassedInput>;

// The symbols are, in order: every axis of every input, then every element of each of `host_inputs`.
struct Interface {
  std::vector<ir::Expr> guards;  // In an order where each may rely on the ones before.
  std::vector<std::string> pins;
  std::vector<size_t> host_inputs;  // Their shapes are those of this run, whatever the guards say.
  // The model's outputs or, where there is a next stage, that stage's inputs.
  std::vector<Result> results;
};

struct Lowered {
  ir::Graph graph;  // Its first tensors are the stage's inputs.
  Interface interface;
  // The nodes that must wait until a value has been read back from the device, and those that depend on them.
  std::shared_ptr<const Stage> next_stage;  // Null if there are none.
};

Lowered lower(const Stage& stage, std::span<const std::vector<int64_t>> input_shapes, const InputReader& read_input);

}  // namespace pumice::ops
