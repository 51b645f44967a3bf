// Which types an ONNX operator's inputs may have, beside one another. ONNX Runtime checks that for the models that it
// loads, so this is for graphs that are built without it. An operator's own row gives the types of its first input.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "ops/model.h"

namespace pumice::ops {

// Gives nothing for a value that is omitted or not known yet.
using TypeOfValue = std::function<std::optional<ir::DataType>(const std::string& name)>;

std::optional<std::string> wrong_input_type(const Node& node, const TypeOfValue& type_of);

}  // namespace pumice::ops
