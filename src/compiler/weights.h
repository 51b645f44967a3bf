// Finds the weights of a program, and the order in which to make them.
#pragma once

#include <vector>

#include "compiler/compile.h"

namespace pumice::compiler {

// Lists the constant and folded tensors that runs need, directly or as the source of another, once for each identity.
// The contents of the constants move out of the graph and into `stage.constants`.
void add_weights(CompiledStage& stage);

// Weights that are made together, in one submission.
struct WeightBatch {
  std::vector<program::WeightId> kept;  // Those that runs read.
  std::vector<program::NodeId> nodes;   // That compute them and their sources.
};
std::vector<WeightBatch> batch_weights(const CompiledStage& stage);

}  // namespace pumice::compiler
