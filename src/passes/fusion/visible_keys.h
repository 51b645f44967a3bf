// Finds the range of keys that a mask leaves to each query, so that attention can skip the rest. It works from the
// mask's values, so a causal mask, a sliding window and padding are all found, as formulas or as tensors.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "ir/graph.h"

namespace pumice::passes {

class VisibleKeys {
 public:
  // It adds tensors to `graph`, and appends the nodes that make them to `nodes`.
  VisibleKeys(ir::Graph& graph, std::vector<ir::Node>& nodes) : graph_(graph), nodes_(nodes) {}

  // Nothing if the node has no mask, or searching that would cost too much. Its kept loops must not be merged yet.
  std::optional<ir::Attention::KeyRange> of(const ir::Node& attention, const ir::Dim& key);

 private:
  // For each of `rows`, how far its first visible key is from the last of all, and its last from the first of all.
  ir::TensorId search(const ir::Node& attention, const ir::Expr& mask, const ir::Index& rows, const ir::Dim& key);

  ir::Graph& graph_;
  std::vector<ir::Node>& nodes_;
  std::unordered_map<Digest, ir::TensorId> searched_;  // The layers of a model share their masks.
};

}  // namespace pumice::passes
