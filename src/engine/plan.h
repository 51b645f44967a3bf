// A program at one set of sizes: which shaders run on what grids, with every parameter worked out and every tensor
// placed. It is immutable, and all that a frame adds is where its own buffers are.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "engine/compiled_node.h"
#include "runtime/memory/range_map.h"

namespace pumice::runtime {

struct Plan {
  // A parameter, as an offset from one of the frame's buffers or from 0.
  enum class Base : uint8_t { kNone, kArena, kCounters, kFaultRecord };
  struct Word {
    uint64_t offset = 0;
    Base base = Base::kNone;
  };

  struct Step {
    std::shared_ptr<const ShaderVariant> shader;
    int64_t groups = 0;
    double work = 0;                       // As CompiledNode::work.
    const CompiledNode* launch = nullptr;  // One that is in a loop has a step for each of the loop's.
    int level = 0;                         // Steps of one level need no barrier between them.
    std::vector<Word> parameters;
    int64_t spill_offset = 0;  // In the arena, if the shader spills its parameters.
  };

  std::vector<Step> steps;  // By level.
  // The arena begins with a table of the addresses of these inputs and outputs.
  std::vector<ir::TensorId> table;
  // Then come the RangeFlags of these, which the steps' shaders own.
  std::vector<const ir::Narrowings*> range_checks;
  int64_t arena_bytes = 0;
  int64_t counters = 0;
  std::vector<std::string> sites;  // The one numbered n in a FaultRecord is at n - 1.
  std::vector<Range> guards;       // The gaps in the arena, under PUMICE_GUARD_BYTES.
};

// What a cache of plans, or of their recordings, may hold.
constexpr size_t kCachedPlans = 256;
constexpr size_t kCachedSteps = size_t{1} << 18;

std::vector<kernels::Dispatch> choose_dispatches(std::span<const CompiledNode* const> launches, ir::Evaluator& sizes);

// One tensor of each shape and storage. Those that fusion removed count too: their indices may live on in readers.
std::vector<ir::TensorId> tensors_of_each_size(const ir::Graph& graph);

// What plans are made from.
struct Planner {
  const ir::Graph& graph;
  std::span<const ir::TensorId> of_each_size;
  const std::unordered_map<ir::TensorId, uint64_t>& known_addresses;  // Of constants and folded tensors.
  Gpu& gpu;
  const Options& options;
  // Once sizes are known to vary, a run that must compile anyway also compiles for the sizes around its own.
  bool looks_ahead = false;

  // Compiles, on all cores, the shaders that are missing. A dispatch of no groups needs none.
  std::vector<std::shared_ptr<const ShaderVariant>> compile(std::span<const CompiledNode* const> launches,
                                                            std::span<const kernels::Dispatch> dispatches,
                                                            ir::Evaluator& sizes) const;

  // `launches` are in order of level.
  Plan plan(std::span<const CompiledNode* const> launches, ir::Evaluator& sizes) const;
  // The same with the dispatches given, one for each launch. One of no groups gets no step.
  Plan plan(std::span<const CompiledNode* const> launches, std::span<const kernels::Dispatch> dispatches,
            ir::Evaluator& sizes) const;
};

}  // namespace pumice::runtime
