// Copies a partition out of ORT, whose graphs die when Compile returns.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "ep/execution/partition_kernel.h"
#include "ep/import/later_uses.h"
#include "ep/import/shared_initializers.h"
#include "ep/ort.h"
#include "ops/model.h"

namespace pumice::ep {

// Nothing if even the rank is unknown.
std::optional<std::vector<ops::DeclaredAxis>> declared_shape(const OrtTensorTypeAndShapeInfo* info);

// ORT enforces the shapes of `model_inputs`. The constants borrow their bytes from ORT, until an Executable has been
// made of the model.
ImportedPartition import_model(const OrtGraph* graph, const OrtNode* fused_node,
                               const std::set<std::string, std::less<>>& model_inputs, const LaterUses& later_uses,
                               SharedInitializers& shared);

}  // namespace pumice::ep
