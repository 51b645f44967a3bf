// Which Ifs a stage decides.
//
// Each decision is a guard, so a stage that decided n conditions on data would need up to 2^n programs. It decides only
// a few, and leaves the other Ifs to later stages, which all paths share.
#pragma once

#include <string>
#include <unordered_set>
#include <vector>

#include "ops/host_folder.h"
#include "ops/model.h"

namespace pumice::ops {

class Branching {
 public:
  Branching(const ir::Graph& graph, Symbols& symbols, HostFolder& host)
      : graph_(graph), symbols_(symbols), host_(host) {}

  // Whether this stage lowers the If.
  bool decides(const Node& node, ir::TensorId condition);
  // The outputs of the Ifs that data decided.
  const std::vector<std::string>& outputs() const { return outputs_; }

 private:
  bool reads_data(const ir::Expr& condition) const;

  const ir::Graph& graph_;
  Symbols& symbols_;
  HostFolder& host_;
  std::unordered_set<Digest> conditions_;
  std::vector<std::string> outputs_;
};

}  // namespace pumice::ops
