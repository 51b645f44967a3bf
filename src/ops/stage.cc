#include "ops/stage.h"

#include <bit>
#include <functional>
#include <ranges>
#include <utility>

namespace pumice::ops {
namespace {

// Hashes the parts of a stage by their contents.
class Hasher {
 public:
  Digest digest() const { return digest_; }

  void add(int64_t number) { digest_ = Digest::of_all(digest_, number); }
  void add(float number) { add(int64_t{std::bit_cast<uint32_t>(number)}); }
  void add(const std::string& text) { digest_ = Digest::of_all(digest_, Digest::of(text)); }
  void add(const ConstantPtr& constant) { digest_ = Digest::of_all(digest_, constant->identity()); }
  void add(const ModelPtr& body) { add_all(body->constants, body->nodes, body->outputs); }
  void add(const Node& node) {
    add_all(node.domain, node.op, int64_t{node.version}, node.inputs, node.outputs, node.attributes);
  }
  void add(const Input& input) {
    add_all(input.name, static_cast<int64_t>(input.type), input.shape.value_or(std::vector<DeclaredAxis>()));
  }

  template <typename Value>
  void add(const std::pair<const std::string, Value>& entry) {
    add_all(entry.first, entry.second);
  }
  template <typename... Values>
  void add(const std::variant<Values...>& choice) {
    add(static_cast<int64_t>(choice.index()));
    std::visit([&](const auto& value) { add(value); }, choice);
  }
  void add(const std::ranges::sized_range auto& values) {
    add(static_cast<int64_t>(values.size()));
    for (const auto& value : values) add(value);
  }
  void add_all(const auto&... values) { (add(values), ...); }

 private:
  Digest digest_;
};

}  // namespace

Stage first_stage(Model model) {
  Stage stage{.model = std::make_shared<const Model>(std::move(model))};
  stage.inputs = stage.model->inputs;
  for (const Node& node : stage.model->nodes) stage.nodes.emplace_back(stage.model, &node);
  stage.identity = identity_of(stage);
  return stage;
}

Digest identity_of(const Stage& stage) {
  Hasher hasher;
  hasher.add_all(stage.inputs, stage.constants);
  const Node* own = stage.model->nodes.data();
  for (const NodePtr& node : stage.nodes) {
    // One of the model's own nodes is identified by its index, which is cheap. The others come from a branch of an If
    // or from a Composition, and are hashed in full.
    if (std::less_equal()(own, node.get()) && std::less()(node.get(), own + stage.model->nodes.size())) {
      hasher.add(int64_t{node.get() - own});
    } else {
      hasher.add_all(int64_t{-1}, *node);
    }
  }
  return hasher.digest();
}

}  // namespace pumice::ops
