// The compiler's entry point: from a stage of a model to a program. It needs no GPU, only a description of one.
//
// `compile` does what does not depend on the exact sizes: lowering and optimisation. A Planner (planner.h) then does
// the rest for each set of sizes.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "base/options.h"
#include "compiler/widener.h"
#include "hardware/device_profile.h"
#include "ir/graph.h"
#include "ops/lower.h"
#include "program/guards.h"
#include "program/program.h"

namespace pumice::compiler {

// What the compiler compiles for.
struct Target {
  // The profile is the device's, less the matrix units if the options turn them off.
  Target(DeviceProfile device, Options settings, int64_t guard_bytes_between_tensors = 0);

  DeviceProfile profile;
  Options options;
  int64_t guard_bytes;  // To leave after each tensor in an arena.
};

struct CompiledStage {
  program::Program program;
  // For each of the program's weights, the bytes to upload, or null. Clear it once they are on the device.
  std::vector<ops::ConstantPtr> constants;
  // The stage that takes the results. Null if they are the model's outputs.
  std::shared_ptr<const ops::Stage> next_stage;

  // The rest is what plans are made from.
  ir::Graph graph;  // Each of its nodes is one kernel.
  std::vector<ops::Result> results;
  // For each of the graph's tensors: its place among the program's weights or bindings, whichever it is, or -1.
  std::vector<int> places;
};

// The program serves the run that `facts` describes, and every other that passes its guards.
CompiledStage compile(const ops::Stage& stage, const program::RunFacts& facts, const Target& target,
                      const Widener& widener = {});

}  // namespace pumice::compiler
