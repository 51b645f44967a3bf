#include "ops/rng_state.h"

#include <utility>

namespace pumice::ops {
namespace {

constexpr const char* kInputName = "\nrng state";

bool is_random(const Node& node) {
  if (!node.domain.empty()) return false;
  if (node.op == "Dropout") return node.has_input(2);
  return node.op.starts_with("Random") || node.op == "Bernoulli" || node.op == "Multinomial";
}

bool connect_random_nodes(Model& model) {
  bool found = false;
  for (Node& node : model.nodes) {
    if (is_random(node)) {
      node.inputs.emplace_back(kInputName);
      found = true;
    }
    for (auto& [name, attribute] : node.attributes) {
      auto* body = std::get_if<ModelPtr>(&attribute);
      if (!body) continue;
      Model copy = **body;
      if (!connect_random_nodes(copy)) continue;
      *body = std::make_shared<const Model>(std::move(copy));
      found = true;
    }
  }
  return found;
}

}  // namespace

bool add_rng_state_input(Model& model) {
  if (!connect_random_nodes(model)) return false;
  model.inputs.push_back({kInputName, ir::DataType::kUint64, std::vector<DeclaredAxis>{kRngStateShape[0]}, true});
  return true;
}

}  // namespace pumice::ops
