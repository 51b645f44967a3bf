// Copies a partition out of ORT, whose graphs die when Compile returns.
#pragma once

#include <functional>
#include <set>
#include <string>

#include "ep/ort.h"
#include "ops/model.h"

namespace pumice::ep {

// The model's inputs and outputs are those of `fused_node`, in its order. ORT enforces the shapes of `model_inputs`.
// The constants borrow their bytes from ORT, until an Executable has been made of the model.
ops::Model import_model(const OrtGraph* graph, const OrtNode* fused_node,
                        const std::set<std::string, std::less<>>& model_inputs);

}  // namespace pumice::ep
