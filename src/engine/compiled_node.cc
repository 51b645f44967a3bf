#include "engine/compiled_node.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/hash.h"

namespace pumice::runtime {
CompiledNode::CompiledNode(const kernels::Target& target, int level)
    : node_(target.node),
      tensors_(ir::join(node_.inputs(), {node_.output})),
      loops_(ir::extents_of(ir::join(node_.kept, node_.reduced))),
      kernel_(make_kernel(target)),
      level_(level) {}

std::string_view CompiledNode::operand_type() const {
  using enum ir::DataType;
  if (const auto* attention = node_.as<ir::Attention>()) return name_of(attention->half_operands ? kFloat16 : kFloat32);
  const auto* contract = node_.as<ir::Contract>();
  if (!contract) return "";
  return name_of(contract->half_operands ? kFloat16 : contract->has_int8_words() ? kInt8 : contract->sum_type());
}

double CompiledNode::points(ir::Evaluator& sizes) const {
  double product = 1;
  for (const ir::Dim& extent : loops_) product *= static_cast<double>(sizes(extent));
  return product;
}

double CompiledNode::flops(ir::Evaluator& sizes) const {
  if (const auto* contract = node_.as<ir::Contract>()) return (contract->has_int8_words() ? 8 : 2) * points(sizes);
  if (!node_.as<ir::Attention>()) return 0;
  const auto loop = [&](size_t i) { return static_cast<double>(sizes(loops_[i])); };
  const double scores = loop(0) * loop(1) * loop(3);  // Batches, queries and keys.
  return 2 * scores * (loop(2) + loop(4));            // Columns and depth.
}

double CompiledNode::work(ir::Evaluator& sizes) const {
  constexpr double kFlopsForEachLoad = 32;  // About what a GPU can compute while memory delivers an element.
  const double in_products = flops(sizes);
  return in_products > 0 ? in_products : kFlopsForEachLoad * points(sizes);
}

std::shared_ptr<const ShaderVariant> CompiledNode::find(const kernels::Variant& variant, VariantFlags flags) const {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find(variants_, Key(variant, flags), [](const auto& entry) { return entry.first; });
  return found == variants_.end() ? nullptr : found->second;
}

std::shared_ptr<const ShaderVariant> CompiledNode::compile(const kernels::Variant& variant, VariantFlags flags,
                                                           Gpu& gpu, const Options& options) const {
  kernels::Shader shader = kernel_->write(variant, flags.width);
  const vulkan::PipelineSettings settings{
      .subgroup_size = shader.subgroup_size,
      .is_divisible = flags.is_divisible,
      .label = fmt::format("{} [{} {}]", fmt::join(node_.origins, ", "), primitive(), kernel_->label(variant))};
  auto compiled = std::make_shared<const ShaderVariant>(
      ShaderVariant{kernel_->label(variant), settings.label, std::move(shader.parameters), shader.spills_parameters,
                    flags.is_divisible, shader.uses_matrix_units, std::move(shader.range_checks),
                    gpu.pipelines().get(shader.source, settings, options.cache_dir)});
  const std::scoped_lock lock(mutex_);
  return variants_.emplace_back(Key(variant, flags), std::move(compiled)).second;
}

}  // namespace pumice::runtime
