// Makes a program's plan for each set of sizes: chooses every kernel's variant, and writes the shaders that are new.
#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "compiler/assemble.h"
#include "compiler/compile.h"
#include "compiler/compiled_node.h"
#include "compiler/tensor_sizes.h"
#include "program/plan.h"

namespace pumice::compiler {

// Receives each new shader before a plan refers to it. It is called from several threads at once, so it is the place
// to compile them. If it throws, the shader is written and passed again for the next plan that needs it.
// It returns how much the compiled shader spills registers, in any unit, or 0.
using ShaderSink = std::function<int64_t(const program::ShaderModule&)>;

// Thread-safe.
class Planner {
 public:
  // Both must outlive it.
  Planner(const CompiledStage& stage, const Target& target);

  // `symbols` must pass the program's guards. A `trial` takes the place of the options' tuning table.
  program::Plan plan(program::Symbols symbols, const ShaderSink& sink, const TuningTable* trial = nullptr) const;
  // For timing the variants: the plan in which each node that has so many takes its `rank`th.
  program::Plan plan_variants(size_t rank, program::Symbols symbols, const ShaderSink& sink) const;

  struct MissingShader {
    const CompiledNode* node = nullptr;
    ShaderKey key;
  };
  // Those that plans for the sizes around these would have to wait for, the nearest first.
  std::vector<MissingShader> missing_nearby(program::Symbols symbols) const;
  // Does nothing if it has been written meanwhile.
  const ShaderInterface& write_shader(const MissingShader& missing, const ShaderSink& sink) const;

  std::vector<program::SizedResult> results(program::Symbols symbols) const;
  program::WeightRecipes weight_recipes() const;

  const CompiledStage& stage() const { return stage_; }
  const CompiledNode& node(program::NodeId id) const { return nodes_[id]; }
  // The choices for the nodes that compute weights, without their shaders.
  std::vector<Choice> choose_for_weights() const;

 private:
  using Nodes = std::span<const CompiledNode* const>;
  using VariantOf = std::function<kernels::Variant(const CompiledNode&)>;

  // The variant that a test or the table names, if the kernel has it. `tuning` may be null.
  std::optional<kernels::Variant> prescribed(const CompiledNode& node, ir::Evaluator& sizes,
                                             const TuningTable* tuning) const;
  kernels::Variant best_variant(const CompiledNode& node, ir::Evaluator& sizes, const TuningTable* tuning) const;
  std::vector<Choice> choose(Nodes nodes, ir::Evaluator& sizes, const TensorSizes::Measured& tensors,
                             const VariantOf& variant_of) const;
  void find_or_write_shaders(std::span<Choice> choices, const ShaderSink& sink) const;
  void avoid_spills(std::span<Choice> choices, ir::Evaluator& sizes, const ShaderSink& sink,
                    const TuningTable* tuning) const;

  const CompiledStage& stage_;
  const Target& target_;
  std::deque<CompiledNode> nodes_;              // One for each of the graph's.
  std::vector<const CompiledNode*> every_run_;  // Those that do not compute weights, by level.
  TensorSizes tensor_sizes_;
  mutable std::atomic<program::ShaderId> next_shader_ = 0;
};

}  // namespace pumice::compiler
