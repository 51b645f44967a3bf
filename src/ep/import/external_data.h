// Reads a weight that a body takes from the graph around it, and that the model keeps in a file of its own.
//
// ORT (1.32 at least) cannot: it looks for the weight in the body.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "ep/ort.h"
#include "ops/model.h"

namespace pumice::ep {

struct ExternalWeight {
  // Nothing unless `value` is such a weight.
  static std::optional<ExternalWeight> find(const OrtGraph* graph, const OrtValueInfo* value);

  // Thread-safe.
  ops::ConstantPtr read() const;

  std::string name;
  ir::DataType type{};
  std::vector<int64_t> shape;
  std::filesystem::path file;
  int64_t offset = 0;
  size_t bytes = 0;
};

}  // namespace pumice::ep
