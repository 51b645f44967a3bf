#include "compiler/compiled_node.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "ir/loops.h"

namespace pumice::compiler {

CompiledNode::CompiledNode(const kernels::Target& target, program::NodeId id, int level)
    : id_(id),
      node_(target.node),
      tensors_(ir::join(node_.inputs(), {node_.output})),
      loops_(ir::extents_of(ir::join(node_.kept, node_.reduced))),
      kernel_(make_kernel(target)),
      level_(level) {}

double CompiledNode::points(ir::Evaluator& sizes) const {
  double product = 1;
  for (const ir::Dim& extent : loops_) product *= static_cast<double>(sizes(extent));
  return product;
}

double CompiledNode::flops(ir::Evaluator& sizes) const {
  if (const auto* contract = node_.as<ir::Contract>()) return (contract->has_int8_words() ? 8 : 2) * points(sizes);
  if (!node_.as<ir::Attention>()) return 0;
  // Each score takes a product along a key, and then has a part in one along a value.
  const auto size = [&](const ir::Dim& loop) { return static_cast<double>(sizes(ir::extent_of(loop))); };
  const ir::AttentionLoops loops = ir::AttentionLoops::of(node_);
  return 2 * size(loops.batch) * size(loops.query) * size(loops.key) *
         (size(loops.key_channel) + size(loops.value_channel));
}

double CompiledNode::work(ir::Evaluator& sizes) const {
  constexpr double kFlopsForEachLoad = 32;  // About what a GPU can compute while memory delivers an element.
  const double in_products = flops(sizes);
  return in_products > 0 ? in_products : kFlopsForEachLoad * points(sizes);
}

CompiledNode::Written CompiledNode::write(const ShaderKey& key, program::ShaderId id) const {
  kernels::Shader shader = kernel_->write(key.variant, key.width);
  const size_t range_checks = shader.range_checks.size();
  const std::string label =
      fmt::format("{} [{} {}]", fmt::join(node_.origins, ", "), name_of(node_.primitive), kernel_->label(key.variant));
  return {{id, std::move(shader.source), label, shader.subgroup_size, key.is_divisible, std::move(shader.range_checks)},
          {id, key, std::move(shader.parameters), shader.spills_parameters, shader.uses_matrix_units, range_checks}};
}

const ShaderInterface& CompiledNode::add(ShaderInterface shader) const {
  const std::scoped_lock lock(mutex_);
  return shaders_.emplace_back(std::move(shader));
}

const ShaderInterface* CompiledNode::find(const ShaderKey& key) const {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find(shaders_, key, &ShaderInterface::key);
  return found == shaders_.end() ? nullptr : &*found;
}

const ShaderInterface& CompiledNode::at(program::ShaderId id) const {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find(shaders_, id, &ShaderInterface::id);
  ensure(found != shaders_.end(), "a plan's shaders are those of its nodes");
  return *found;
}

}  // namespace pumice::compiler
