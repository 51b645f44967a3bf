#include "ops/draws.h"

#include <utility>

namespace pumice::ops {
namespace {

constexpr const char* kDrawName = "\ndraw";

bool is_random(const Node& node) {
  if (!node.domain.empty()) return false;
  if (node.op == "Dropout") return node.inputs.size() == 3 && !node.inputs[2].empty();
  return node.op.starts_with("Random") || node.op == "Bernoulli" || node.op == "Multinomial";
}

bool connect_draws(Model& model) {
  bool found = false;
  for (Node& node : model.nodes) {
    if (is_random(node)) {
      node.inputs.emplace_back(kDrawName);
      found = true;
    }
    for (auto& [name, attribute] : node.attributes) {
      auto* body = std::get_if<ModelPtr>(&attribute);
      if (!body) continue;
      Model copy = **body;
      if (!connect_draws(copy)) continue;
      *body = std::make_shared<const Model>(std::move(copy));
      found = true;
    }
  }
  return found;
}

}  // namespace

bool add_draw_input(Model& model) {
  if (!connect_draws(model)) return false;
  model.inputs.push_back({kDrawName, ir::DataType::kUint64, std::vector<DeclaredAxis>{kDrawShape[0]}, true});
  return true;
}

}  // namespace pumice::ops
