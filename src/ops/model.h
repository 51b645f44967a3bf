// A part of an ONNX graph, copied out of ORT as plain values.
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
  std::string part_of;  // Describes the user's node, if this is one of several that it is lowered as.

  const Attribute* find(std::string_view attribute) const {
    const auto found = attributes.find(attribute);
    return found == attributes.end() ? nullptr : &found->second;
  }
  // Whether it sets the attribute to anything else.
  bool differs(std::string_view attribute, const Attribute& plain) const {
    const Attribute* given = find(attribute);
    return given && *given != plain;
  }
};

// An axis as the model declares it: a fixed size, or a free one with a name that may be empty.
using DeclaredAxis = std::variant<int64_t, std::string>;

struct Input {
  std::string name;
  ir::DataType type{};
  std::optional<std::vector<DeclaredAxis>> shape;  // Absent if even the rank is unknown.
  bool shape_is_enforced = false;  // ORT checks the inputs of a whole model. Inside one, a shape is only its guess.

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

// A value's name is unique in a model and all its bodies, which read the values around them by name.
struct Model {
  std::vector<Input> inputs;
  std::map<std::string, ConstantPtr, std::less<>> constants;
  std::vector<Node> nodes;  // Producers come before their consumers.
  std::vector<std::string> outputs;

  // These two cover its bodies too, and leave out the values of which nothing is known.
  std::map<std::string, ir::Use, std::less<>> later_uses;
  // Of the outputs of Ifs. An axis is fixed if both branches give it that size.
  std::map<std::string, std::vector<DeclaredAxis>, std::less<>> shapes_after_ifs;
};

}  // namespace pumice::ops
