// Builds small fp32 models by hand, for the tests of the compiler.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "ir/shape.h"
#include "ops/model.h"

namespace pumice::test {

using Sizes = std::vector<int64_t>;

// Each function adds something to the model, and returns the name of its value.
class ModelBuilder {
 public:
  static constexpr int64_t kFreeSize = 24;

  explicit ModelBuilder(bool has_free_sizes) : has_free_sizes_(has_free_sizes) {}

  // An axis of -1 has kFreeSize in `shapes()`, and is free if the model has free sizes.
  std::string input(Sizes shape) {
    ops::Input& added = model_.inputs.emplace_back(ops::Input{new_name(), ir::DataType::kFloat32});
    added.shape.emplace();
    for (int64_t& size : shape) {
      const bool is_free = size == -1 && has_free_sizes_;
      if (size == -1) size = kFreeSize;
      added.shape->push_back(is_free ? ops::DeclaredAxis("n") : size);
    }
    shapes_.push_back(std::move(shape));
    return added.name;
  }

  std::string weight(const Sizes& shape, float value = 0.5F) {
    const std::vector<float> values(ir::element_count({shape.begin(), shape.end()}).offset(), value);
    return constant(ir::DataType::kFloat32, shape, std::as_bytes(std::span(values)));
  }

  std::string list(const Sizes& values) {
    return constant(ir::DataType::kInt64, {std::ssize(values)}, std::as_bytes(std::span(values)));
  }

  // The last node's output is the model's.
  std::string add(const char* op, std::vector<std::string> inputs, decltype(ops::Node::attributes) attributes = {}) {
    model_.outputs = {new_name()};
    model_.nodes.push_back({"", "", op, 21, std::move(inputs), model_.outputs, std::move(attributes)});
    return model_.outputs[0];
  }

  const ops::Model& model() const { return model_; }
  const std::vector<Sizes>& shapes() const { return shapes_; }

 private:
  std::string new_name() { return std::to_string(names_++); }

  std::string constant(ir::DataType type, const Sizes& shape, std::span<const std::byte> bytes) {
    return model_.constants.emplace(new_name(), std::make_shared<const ir::Constant>(type, shape, bytes)).first->first;
  }

  bool has_free_sizes_;
  ops::Model model_;
  std::vector<Sizes> shapes_;
  int names_ = 0;
};

}  // namespace pumice::test
