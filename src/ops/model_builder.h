// Builds a Model without ONNX Runtime, and checks each node as it is added.
//
// There is no second implementation of shape inference. A node is lowered, at the sizes that the inputs were given as
// examples, and that tells both what is wrong with it and what its outputs are.
#pragma once

#include <memory>
#include <set>

#include "ops/model.h"

namespace pumice::ops {

// Values are numbered from 0. A call that throws adds nothing.
class ModelBuilder {
 public:
  using ValueId = int;
  static constexpr ValueId kOmitted = -1;

  explicit ModelBuilder(int opset);
  ~ModelBuilder();

  // An axis with a name is free, and `sizes` has an example of it.
  ValueId add_input(ir::DataType type, std::span<const int64_t> sizes, std::span<const std::string> names);
  ValueId add_constant(ConstantPtr contents);
  // Fills in the node's version, inputs and outputs. Returns its first output, which the others follow.
  ValueId add_node(Node node, std::span<const ValueId> inputs, size_t outputs);

  // For attributes: a constant's contents, and a branch of an If that gives these values.
  ConstantPtr constant(ValueId value) const;
  ModelPtr branch(std::span<const ValueId> values) const;

  struct Description {
    ir::DataType type{};
    std::vector<int64_t> sizes;  // At the inputs' examples.
    std::vector<bool> is_free;
  };
  // Nothing for a value whose shape depends on data, or comes after one that does.
  std::optional<Description> describe(ValueId value) const;

  struct Finished {
    Model model;                                   // It has all the inputs, and only the nodes that the outputs need.
    std::vector<std::vector<ir::DataType>> types;  // For each node, as reason_to_decline takes them.
  };
  Finished finish(std::span<const ValueId> outputs) const;

 private:
  class Inference;

  std::string name_of(ValueId value) const;
  std::vector<ir::DataType> known_types(const Node& node) const;
  void check(const Node& node) const;

  int opset_;
  ValueId next_value_ = 0;
  Model model_;
  std::map<std::string, int64_t> examples_;  // Of the free sizes.
  std::set<ValueId> abandoned_;              // The outputs of nodes that were refused.
  std::unique_ptr<Inference> inference_;
};

}  // namespace pumice::ops
