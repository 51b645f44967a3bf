// A stage is the part of a model that runs between two read-backs.
//
// Most models are one stage. Where a shape or an If depends on a value that the device computes, the nodes that need it
// become the next stage, which is lowered once that value is on the host.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/hash.h"
#include "ops/model.h"

namespace pumice::ops {

using NodePtr = std::shared_ptr<const Node>;

// A model may have as many stages as nodes, so stages point to the model's nodes and constants, and do not copy them.
struct Stage {
  ModelPtr model;  // The stage's outputs are the model's.
  std::vector<Input> inputs;
  std::map<std::string, ConstantPtr, std::less<>> constants;  // Those that are not among the model's own.
  std::vector<NodePtr> nodes;
  Digest identity;  // A hash of its contents, so that different paths through Ifs can share a stage's programs.
};

// The stage that holds all of the model's nodes.
Stage first_stage(Model model);

Digest identity_of(const Stage& stage);

}  // namespace pumice::ops
