// The part of a model that is left to do, when the host has had to look at something that the device computed.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/hash.h"
#include "ops/model.h"

namespace pumice::ops {

using NodePtr = std::shared_ptr<const Node>;

// A model may have as many stages as nodes, so they share the model's nodes and constants.
struct Stage {
  ModelPtr model;  // The stage's outputs are the model's.
  std::vector<Input> inputs;
  std::map<std::string, ConstantPtr, std::less<>> constants;  // Beside the model's.
  std::vector<NodePtr> nodes;
  Digest identity;  // Equal for stages of one model that are alike, whichever branches led to them.
};

// All of the model.
Stage first_stage(Model model);

Digest identity_of(const Stage& stage);

}  // namespace pumice::ops
