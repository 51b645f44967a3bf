// A part of an ONNX graph, copied out of ONNX Runtime (ORT) into plain values.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ir/constant.h"
#include "ir/data_type.h"
#include "ir/use.h"

namespace pumice::ops {

struct Model;

using ConstantPtr = std::shared_ptr<const ir::Constant>;
using ModelPtr = std::shared_ptr<const Model>;
using Attribute = std::variant<int64_t, float, std::string, std::vector<int64_t>, std::vector<float>,
                               std::vector<std::string>, ConstantPtr, ModelPtr>;

struct Node {
  std::string name;    // As the user wrote it; may be empty.
  std::string domain;  // Empty for ai.onnx.
  std::string op;
  int version = 0;  // The opset that introduced this form of the operator.
  // Names of values. An empty name is an omitted optional.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::map<std::string, Attribute, std::less<>> attributes;
  std::string part_of;  // Describes the user's node, if a lowering has replaced that by several like this one.
  bool has_unchecked_types = false;  // The graph API added it before they were known, so its lowering checks them.

  bool has_input(size_t i) const { return i < inputs.size() && !inputs[i].empty(); }

  const Attribute* find(std::string_view attribute) const {
    const auto found = attributes.find(attribute);
    return found == attributes.end() ? nullptr : &found->second;
  }
  // Whether the node has the attribute, with a value other than `plain`.
  bool differs(std::string_view attribute, const Attribute& plain) const {
    const Attribute* given = find(attribute);
    return given && *given != plain;
  }
};

// How errors and profiles name a node, as in "Conv node 'stem'".
std::string describe(const Node& node);

// An axis as the model declares it: a fixed size, or a free one with a name that may be empty.
using DeclaredAxis = std::variant<int64_t, std::string>;

struct Input {
  std::string name;
  ir::DataType type{};
  std::optional<std::vector<DeclaredAxis>> shape;  // Absent if even the rank is unknown.
  bool shape_is_enforced = false;  // ORT checks a whole model's input shapes. Inside a model it only infers them.

  std::optional<std::vector<int64_t>> fixed_shape() const {
    if (!shape) return std::nullopt;
    std::vector<int64_t> sizes;
    for (const DeclaredAxis& axis : *shape) {
      if (!std::holds_alternative<int64_t>(axis)) return std::nullopt;
      sizes.push_back(std::get<int64_t>(axis));
    }
    return sizes;
  }
};

// The name of a value is unique in a model and all its subgraphs. A subgraph reads the values around it by name.
struct Model {
  std::vector<Input> inputs;
  std::map<std::string, ConstantPtr, std::less<>> constants;
  std::vector<Node> nodes;  // Producers come before their consumers.
  std::vector<std::string> outputs;

  // The two maps below are by the name of a value. They cover subgraphs too, and omit what is unknown.
  //
  // What the nodes outside this model, or in its later stages, do with a float. That limits how it may be rounded.
  std::map<std::string, ir::Use, std::less<>> later_uses;
  // The shapes of the outputs of If nodes. An axis is fixed only if both branches give it that size.
  std::map<std::string, std::vector<DeclaredAxis>, std::less<>> shapes_after_ifs;
};

}  // namespace pumice::ops
