// Defines an operator in terms of other ONNX operators, which are then lowered in its place:
//
//   Composition c(op);
//   return c.finish({c.add("Gelu", {c.add("Add", {c.input(0), c.input(1)})})});
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ops/lowering/call.h"

namespace pumice::ops {

class Composition {
 public:
  // The name of a value. An empty name is an omitted optional input.
  using Name = std::string;
  using Attributes = decltype(Node::attributes);

  explicit Composition(const Call& op) : node_(op.node()) {}

  // The operator's own inputs, and new constants.
  Name input(size_t i) const { return i < node_.inputs.size() ? node_.inputs[i] : ""; }
  Name scalar(DataType type, double value);
  Name integers(const std::vector<int64_t>& values);

  // Adds a node, in the newest version of its operator, and returns its output.
  Name add(std::string op, std::vector<Name> inputs, Attributes attributes = {});
  std::vector<Name> add_with_outputs(size_t count, std::string op, std::vector<Name> inputs, Attributes attributes,
                                     std::string_view domain = "");
  // Add a Transpose from NHWC to NCHW, and the reverse, for any number of spatial axes.
  Name channels_first(const Name& x, int rank);
  Name channels_last(const Name& x, int rank);

  // Makes `results` the operator's outputs, in order. The lowering returns the result.
  Model finish(const std::vector<Name>& results);

 private:
  const Name& first_output() const;
  Name new_name();
  Name constant(DataType type, std::vector<int64_t> shape, std::span<const std::byte> bytes);

  const Node& node_;
  Model model_;
  int names_ = 0;
};

// The identity permutation, as a start for a Transpose's `perm`.
std::vector<int64_t> unpermuted(int rank);

}  // namespace pumice::ops
