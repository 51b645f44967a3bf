// Copies a partition out of ORT, whose graphs die when Compile returns.
#pragma once

#include "ep/ort.h"
#include "ops/model.h"

namespace pumice::ep {

// The model's inputs and outputs are those of `fused_node`, in its order. Its constants borrow their bytes from ORT.
ops::Model import_model(const OrtGraph* graph, const OrtNode* fused_node);

}  // namespace pumice::ep
