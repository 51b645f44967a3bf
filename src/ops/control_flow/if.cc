// If. Its condition becomes a guard, and the chosen branch is lowered in its place, so the branch fuses with the nodes
// around it. lowering/branching.h decides in which stage that happens.
#include "ops/lowering/operator.h"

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

}  // namespace

Operators if_operators() {
  return {
      {"If", 1, kBools, Signature(1, kVariadic, "else_branch then_branch"), lower_if},
  };
}

}  // namespace pumice::ops
