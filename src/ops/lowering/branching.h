// Decides which If nodes a stage lowers, and which it leaves to a later one.
//
// Lowering an If takes one branch, and guards its condition. A stage that did so for n conditions on data could need
// 2^n programs. So it takes only a few, and leaves the other Ifs to later stages, which all paths share.
#pragma once

#include <string>
#include <unordered_set>
#include <vector>

#include "ops/lowering/host_folder.h"
#include "ops/model.h"

namespace pumice::ops {

class Branching {
 public:
  Branching(const ir::Graph& graph, ir::Symbols& symbols, HostFolder& host)
      : graph_(graph), symbols_(symbols), host_(host) {}

  // Whether this stage lowers the If `node`. It cannot if the device has yet to compute the condition.
  bool decides(const Node& node, ir::TensorId condition);
  // The outputs of the Ifs that this stage has lowered by a condition on data, and not on sizes alone.
  const std::vector<std::string>& outputs() const { return outputs_; }

 private:
  bool reads_data(const ir::Expr& condition) const;

  const ir::Graph& graph_;
  ir::Symbols& symbols_;
  HostFolder& host_;
  std::unordered_set<Digest> conditions_;
  std::vector<std::string> outputs_;
};

}  // namespace pumice::ops
