// Completes a plan once each node has its variant and its shader: places the tensors, and works out the parameters.
#pragma once

#include <span>

#include "compiler/compile.h"
#include "compiler/compiled_node.h"
#include "program/plan.h"

namespace pumice::compiler {

// How one node runs at the sizes being planned.
struct Choice {
  const CompiledNode* node = nullptr;
  kernels::Dispatch dispatch;
  ShaderKey key;
  double work = 0;
  const ShaderInterface* shader = nullptr;  // Null if there are no workgroups, and so nothing to dispatch.
};

// `choices` are in order of their nodes' levels.
program::Plan assemble(const CompiledStage& stage, std::span<const Choice> choices, ir::Evaluator& sizes,
                       std::span<const int64_t> tensor_bytes, int64_t guard_bytes);

}  // namespace pumice::compiler
