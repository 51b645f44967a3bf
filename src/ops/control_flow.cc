// If. Its condition becomes a guard, and the chosen branch is lowered in its place, so it fuses with its neighbours.
#include "ops/registry.h"

namespace pumice::ops {
namespace {

Outputs lower_if(Call& op) {
  Model body = *op.get<ModelPtr>(op.holds(op.host_scalar(0)) ? "then_branch" : "else_branch");
  const Node& node = op.node();
  op.require(body.outputs.size() == node.outputs.size(), "the branch has {} outputs, not {}", body.outputs.size(),
             node.outputs.size());
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    body.nodes.push_back(
        {.op = "Identity", .inputs = {body.outputs[i]}, .outputs = {node.outputs[i]}, .part_of = describe(node)});
  }
  return body;
}

// A true optional never reaches Pumice, only a tensor or an omitted input.
Outputs lower_has_element(Call& op) {
  return op.map(DataType::kBool, {}, [&](const Index&) { return ir::truth(op.has_input(0)); });
}

}  // namespace

Operators control_flow_operators() {
  return {
      {"If", 1, kBools, lower_if},
      {"OptionalGetElement", 18, kAnyType,
       [](Call& op) { return op.map(op.input(0).type, op.input(0).shape, op.input(0)); }},
      {"OptionalHasElement", 18, kAnyType, lower_has_element},
  };
}

}  // namespace pumice::ops
