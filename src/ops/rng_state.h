// The state of the random number generator. A program is the same in every run, so the state is an extra input that the
// runtime supplies, and changes from run to run.
#pragma once

#include <array>
#include <cstdint>

#include "ops/model.h"

namespace pumice::ops {

// The contents of that input.
struct RngState {
  uint64_t run = 0;      // Counts from 0, so that a model with seeds repeats in another session.
  uint64_t entropy = 0;  // The seed for nodes that have no seed attribute.
};
constexpr std::array<int64_t, 1> kRngStateShape{2};

// Adds that input to the model and to each random node, as their last. Returns false, and changes nothing, if the model
// has no random node.
bool add_rng_state_input(Model& model);

}  // namespace pumice::ops
