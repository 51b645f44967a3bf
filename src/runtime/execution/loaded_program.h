// A program on a device: its weights are uploaded, its shaders are pipelines, and its plans can run.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "program/plan.h"
#include "runtime/session_memory.h"

namespace pumice::runtime {

// A dense tensor of the type that the program expects.
struct Argument {
  std::vector<int64_t> shape;
  Handle data = kNoHandle;  // An empty tensor needs none.
};

// All that a program needs to run at one set of sizes.
struct LoadedPlan {
  std::vector<program::SizedResult> results;
  PlanPtr plan;
  PlanPtr in_place;  // The same without the copies of the caches. Null if the program has none.
};

// Whether and how to read the GPU's clock. Timed dispatches run one at a time.
struct Timing {
  bool is_on = false;
  std::span<const program::Plan> alternatives;  // Other plans for the same sizes, to benchmark after the run.
};

struct RunRecord {
  const PlanPtr* plan = nullptr;      // The one of the LoadedPlan's two that ran.
  std::vector<double> dispatch_ends;  // In microseconds from the start of the first.
  // For each dispatch of each alternative, its median microseconds.
  std::vector<std::vector<double>> alternatives;
};

// Thread-safe, once its weights are loaded.
class LoadedProgram {
 public:
  // Both must outlive it.
  LoadedProgram(SessionMemory& memory, const program::Program& program);

  void load_weights(const program::WeightRecipes& recipes, Constants constants);
  // Load each shader before a plan that uses it runs. This may go on while the weights load.
  // Returns its vulkan::Pipeline::spills.
  int64_t load_shader(const program::ShaderModule& module) {
    shaders_.load(module);
    return shaders_[module.id].pipeline->spills();
  }
  LoadedPlan load_plan(program::Plan plan, std::vector<program::SizedResult> results) const;

  // Allocates working memory and records the plan, which its first run would otherwise do.
  void prepare(const LoadedPlan& loaded);

  // Returns when the GPU has finished. `results` has memory for each, other than the inputs that are passed on.
  // If this throws DoesNotFitHalf, the inputs are fit for another attempt. `next` is as a NextPlan.
  RunRecord run(const LoadedPlan& loaded, std::span<const Argument> inputs, std::span<const Handle> results,
                const Timing& timing = {}, const std::function<const LoadedPlan*()>& next = {});

  const program::Program& program() const { return program_; }
  Resources resources() const { return {shaders_, weights_.addresses}; }

 private:
  class Run;

  SessionMemory& memory_;
  const program::Program& program_;
  ShaderTable shaders_;
  WeightStore::Weights weights_;
  std::vector<std::shared_ptr<FetchHint>> hints_;  // For each result.
};

}  // namespace pumice::runtime
