// What makes the random operators draw anew in each run: an input that the runtime adds to their model.
#pragma once

#include <array>
#include <cstdint>

#include "ops/model.h"

namespace pumice::ops {

// The contents of that input.
struct Draw {
  uint64_t run = 0;      // Counts from 0, so that a seeded model repeats in another ORT session.
  uint64_t entropy = 0;  // The seed of the nodes that have none.
};
constexpr std::array<int64_t, 1> kDrawShape{2};

// Makes it the last input of the model and of each random node. False, with no change, if there is no such node.
bool add_draw_input(Model& model);

}  // namespace pumice::ops
