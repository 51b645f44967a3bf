// Which types an ONNX operator's inputs may have, beside one another. ONNX Runtime checks that for the models that it
// loads, so this is for graphs that are built without it. An operator's own row gives the types of its first input.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "ops/model.h"

namespace pumice::ops {

// `types` has an entry for each input, which is empty for one that is omitted or not known.
std::optional<std::string> wrong_input_type(const Node& node, std::span<const std::optional<ir::DataType>> types);

}  // namespace pumice::ops
