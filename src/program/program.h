// What the compiler makes of one stage of a model, for all the input sizes that pass its guards.
//
// Everything in this folder is plain data. Its parts refer to one another by index, and none knows a device address.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/hash.h"
#include "ir/data_type.h"
#include "ir/expr.h"

namespace pumice::program {

// A node of the optimised graph, by its place there. Each has one kernel.
using NodeId = uint32_t;
// An index into Program::weights.
using WeightId = uint32_t;

struct Input {
  ir::DataType type{};
  size_t rank = 0;
};

// A small input whose elements the host reads, such as the shape for a Reshape.
struct HostInput {
  size_t input = 0;
  std::vector<int64_t> shape;  // A run with another shape needs another program.
};

// An output of the model or, if another stage follows, an input of that stage.
struct Result {
  ir::DataType type{};
  std::optional<size_t> passed_input;  // Set if the result is that input, unchanged.
};

// An input or a result that shaders read or write.
struct Binding {
  enum class Kind : uint8_t { kInput, kResult } kind{};
  size_t index = 0;
};

// A key-value cache: a result that is an input with a few elements replaced, where nothing else reads that input.
// A run that has both in one buffer can leave out the node that copies the one to the other.
struct Cache {
  size_t input = 0;
  size_t result = 0;
  NodeId copy = 0;
};

// A tensor that is the same in every run. It is either uploaded, or computed once from other weights, as a packed one
// is.
struct Weight {
  Digest identity;  // Stands for its bytes, so the programs of a session share the weights whose identities are equal.
  int64_t bytes = 0;
  std::string label;           // For GPU captures and out-of-memory errors.
  std::optional<NodeId> node;  // The one that computes it. Unset if it is uploaded.
  std::vector<WeightId> sources;
};

struct Program {
  std::vector<Input> inputs;
  std::vector<HostInput> host_inputs;
  // Conditions on the symbols, which guards.h defines. Each may rely on the ones before it.
  std::vector<ir::Expr> guards;
  std::vector<std::string> pins;  // For people: the values that guards hold to a single number.

  std::vector<Result> results;
  // These move between runs, so shaders find their addresses in a table, which has them in this order.
  std::vector<Binding> bindings;
  std::vector<Cache> caches;
  std::vector<Weight> weights;

  bool checks_ranges = false;  // A run may find that some value does not fit fp16.
};

}  // namespace pumice::program
