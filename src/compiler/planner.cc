#include "compiler/planner.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <unordered_map>
#include <utility>

#include "base/parallel.h"
#include "compiler/schedule.h"
#include "compiler/weights.h"
#include "kernels/index_width.h"

namespace pumice::compiler {
namespace {

using kernels::IndexWidth;
using kernels::Kernel;
using kernels::Variant;

}  // namespace

Planner::Planner(const CompiledStage& stage, const Target& target)
    : stage_(stage), target_(target), tensor_sizes_(stage.graph) {
  const ir::Graph& graph = stage.graph;
  const std::vector<int> levels = earliest_levels(graph);
  for (program::NodeId id = 0; id < graph.nodes.size(); ++id) {
    const ir::Node& node = graph.nodes[id];
    nodes_.emplace_back(kernels::Target{graph, node, target.profile}, id, levels[id]);
    if (!graph.tensors[node.output].is_known()) every_run_.push_back(&nodes_.back());
  }
  std::ranges::stable_sort(every_run_, {}, &CompiledNode::level);
}

std::optional<Variant> Planner::prescribed(const CompiledNode& node, ir::Evaluator& sizes,
                                           const TuningTable* tuning) const {
  std::string_view label = target_.options.forced_variant;
  if (label.empty() && tuning != nullptr) {
    if (const auto entry = tuning->find(node.tuning_key(sizes)); entry != tuning->end()) label = entry->second;
  }
  if (label.empty()) return std::nullopt;
  for (const Variant& variant : node.kernel().variants(sizes)) {
    if (node.kernel().label(variant) == label) return variant;
  }
  return std::nullopt;
}

Variant Planner::best_variant(const CompiledNode& node, ir::Evaluator& sizes, const TuningTable* tuning) const {
  const std::optional<Variant> variant = prescribed(node, sizes, tuning);
  return variant ? *variant : node.kernel().choose(sizes);
}

std::vector<Choice> Planner::choose(Nodes nodes, ir::Evaluator& sizes, const TensorSizes::Measured& tensors,
                                    const VariantOf& variant_of) const {
  const auto most_work = static_cast<double>(target_.profile.max_submission_work);
  std::vector<Choice> choices;
  choices.reserve(nodes.size());
  for (const CompiledNode* node : nodes) {
    const Variant variant = variant_of(*node);
    const double work = node->work(sizes);
    // Nearly always every tensor is small enough for 32-bit indices, and no node needs a closer look.
    const IndexWidth width = tensors.has_narrow_indices
                                 ? IndexWidth::k32
                                 : kernels::index_width(stage_.graph, node->node(), sizes, tensors.longest_axis);
    choices.push_back({node, node->kernel().dispatch(variant, sizes), {variant, width, work > most_work}, work});
  }
  return choices;
}

const ShaderInterface& Planner::write_shader(const MissingShader& missing, const ShaderSink& sink) const {
  if (const ShaderInterface* shader = missing.node->find(missing.key)) return *shader;
  CompiledNode::Written written = missing.node->write(missing.key, next_shader_++);
  written.interface.register_spills = sink(written.module);
  return missing.node->add(std::move(written.interface));
}

void Planner::find_or_write_shaders(std::span<Choice> choices, const ShaderSink& sink) const {
  std::vector<Choice*> lacking;
  for (Choice& choice : choices) {
    if (choice.dispatch.groups == 0) continue;
    choice.shader = choice.node->find(choice.key);
    if (!choice.shader) lacking.push_back(&choice);
  }
  parallel_for(lacking.size(),
               [&](size_t i) { lacking[i]->shader = &write_shader({lacking[i]->node, lacking[i]->key}, sink); });
}

std::vector<Planner::MissingShader> Planner::missing_nearby(program::Symbols symbols) const {
  ir::Evaluator sizes(symbols);
  std::multimap<size_t, MissingShader> by_distance;
  for (const Choice& choice : choose(every_run_, sizes, tensor_sizes_.at(sizes),
                                     [&](const CompiledNode& node) { return node.kernel().choose(sizes); })) {
    if (choice.dispatch.groups == 0 || choice.node->has_fixed_loops()) continue;
    std::set<Variant> seen;
    for (size_t distance = 0; const Variant& variant : choice.node->kernel().neighbours(sizes)) {
      const ShaderKey key{variant, choice.key.width, choice.key.is_divisible};
      if (seen.insert(variant).second && !choice.node->find(key)) by_distance.insert({distance, {choice.node, key}});
      ++distance;
    }
  }
  const auto shaders = std::views::values(by_distance);
  return {shaders.begin(), shaders.end()};
}

// A variant that spills gives way to ever smaller ones, until one does not. If all do, the one that spills least stays.
// The outcome depends only on the sizes and the driver, so results still repeat.
void Planner::avoid_spills(std::span<Choice> choices, ir::Evaluator& sizes, const ShaderSink& sink,
                           const TuningTable* tuning) const {
  const auto spills = [](const Choice& choice) { return choice.shader ? choice.shader->register_spills : 0; };
  std::vector<Choice> attempts;
  std::vector<Choice*> originals;
  const auto try_smaller = [&](Choice attempt, Choice& original) {
    const Kernel& kernel = attempt.node->kernel();
    const auto variant = spills(attempt) > 0 ? kernel.smaller(attempt.key.variant, sizes) : std::nullopt;
    if (!variant) return;
    attempt.key.variant = *variant;
    attempt.dispatch = kernel.dispatch(*variant, sizes);
    attempts.push_back(attempt);
    originals.push_back(&original);
  };
  for (Choice& choice : choices) {
    if (spills(choice) > 0 && !prescribed(*choice.node, sizes, tuning)) try_smaller(choice, choice);
  }
  while (!attempts.empty()) {
    find_or_write_shaders(attempts, sink);
    const std::vector<Choice> made = std::exchange(attempts, {});
    const std::vector<Choice*> of = std::exchange(originals, {});
    for (size_t i = 0; i < made.size(); ++i) {
      if (spills(made[i]) < spills(*of[i])) *of[i] = made[i];
      try_smaller(made[i], *of[i]);
    }
  }
}

program::Plan Planner::plan(program::Symbols symbols, const ShaderSink& sink, const TuningTable* trial) const {
  ir::Evaluator sizes(symbols);
  const TuningTable* tuning = trial != nullptr ? trial : target_.options.tuning.get();
  const TensorSizes::Measured tensors = tensor_sizes_.at(sizes);
  std::vector<Choice> choices =
      choose(every_run_, sizes, tensors, [&](const CompiledNode& node) { return best_variant(node, sizes, tuning); });
  find_or_write_shaders(choices, sink);
  avoid_spills(choices, sizes, sink, tuning);
  return assemble(stage_, choices, sizes, tensors.bytes, target_.guard_bytes);
}

program::Plan Planner::plan_variants(size_t rank, program::Symbols symbols, const ShaderSink& sink) const {
  ir::Evaluator sizes(symbols);
  const TensorSizes::Measured tensors = tensor_sizes_.at(sizes);
  std::vector<Choice> choices = choose(every_run_, sizes, tensors, [&](const CompiledNode& node) {
    const std::vector<Variant> variants = node.kernel().variants(sizes);
    return rank < variants.size() ? variants[rank] : best_variant(node, sizes, nullptr);
  });
  find_or_write_shaders(choices, sink);
  return assemble(stage_, choices, sizes, tensors.bytes, target_.guard_bytes);
}

std::vector<program::SizedResult> Planner::results(program::Symbols symbols) const {
  ir::Evaluator values(symbols);
  std::vector<program::SizedResult> results(stage_.results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    auto& [shape, bytes] = results[i];
    if (const auto* id = std::get_if<ir::TensorId>(&stage_.results[i])) shape = values(stage_.graph.tensors[*id].shape);
    if (const auto* host = std::get_if<ops::HostTensor>(&stage_.results[i])) {
      shape = host->shape;
      bytes.resize(host->elements.size() * byte_size(host->type));
      for (size_t j = 0; j < host->elements.size(); ++j)
        values(host->elements[j]).write(host->type, &bytes[j * byte_size(host->type)]);
    }
  }
  return results;
}

std::vector<Choice> Planner::choose_for_weights() const {
  std::vector<const CompiledNode*> nodes;
  for (const program::Weight& weight : stage_.program.weights) {
    if (weight.node) nodes.push_back(&nodes_[*weight.node]);
  }
  ir::Evaluator sizes({});
  return choose(nodes, sizes, tensor_sizes_.fixed(),
                [&](const CompiledNode& node) { return best_variant(node, sizes, nullptr); });
}

program::WeightRecipes Planner::weight_recipes() const {
  // These shaders run once, so the nodes do not keep them.
  std::vector<Choice> choices = choose_for_weights();
  std::erase_if(choices, [](const Choice& choice) { return choice.dispatch.groups == 0; });
  program::WeightRecipes recipes{.shaders = std::vector<program::ShaderModule>(choices.size())};
  std::vector<ShaderInterface> interfaces(choices.size());
  parallel_for(choices.size(), [&](size_t i) {
    CompiledNode::Written written = choices[i].node->write(choices[i].key, static_cast<program::ShaderId>(i));
    recipes.shaders[i] = std::move(written.module);
    choices[i].shader = &(interfaces[i] = std::move(written.interface));
  });

  std::unordered_map<program::NodeId, const Choice*> by_node;
  for (const Choice& choice : choices) by_node[choice.node->id()] = &choice;
  ir::Evaluator sizes({});
  for (WeightBatch& batch : batch_weights(stage_)) {
    std::vector<Choice> in_batch;
    for (const program::NodeId node : batch.nodes) {
      if (const auto found = by_node.find(node); found != by_node.end()) in_batch.push_back(*found->second);
    }
    // Tensors of one identity are computed in the same way, so at the same level. Whichever of them stands for a
    // weight, it is ready in time for the readers of them all.
    std::ranges::stable_sort(in_batch, {}, [](const Choice& choice) { return choice.node->level(); });
    recipes.batches.push_back(
        {std::move(batch.kept), assemble(stage_, in_batch, sizes, tensor_sizes_.fixed().bytes, target_.guard_bytes)});
  }
  return recipes;
}

}  // namespace pumice::compiler
