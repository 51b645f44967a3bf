#include "runtime/launch.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/hash.h"

namespace pumice::runtime {
namespace {

Digest key_of(const kernels::Dispatch& dispatch, Extremes extremes) {
  return Digest::of_all(Digest::of(dispatch.variant), extremes.width, extremes.is_divisible);
}

}  // namespace

Launch::Launch(const kernels::Target& target, int level)
    : node_(target.node),
      tensors_(ir::join(node_.inputs(), {node_.output})),
      loops_(ir::extents_of(ir::join(node_.kept, node_.reduced))),
      kernel_(make_kernel(target)),
      level_(level) {}

const char* Launch::primitive() const {
  if (node_.as<ir::Contract>()) return "contract";
  if (node_.as<ir::Attention>()) return "attention";
  if (node_.as<ir::Reduce>()) return "reduce";
  if (node_.as<ir::Scan>()) return "scan";
  if (node_.as<ir::Sort>()) return "sort";
  return "map";
}

std::string_view Launch::operand_type() const {
  using enum ir::DataType;
  if (const auto* attention = node_.as<ir::Attention>()) return name_of(attention->half_operands ? kFloat16 : kFloat32);
  const auto* contract = node_.as<ir::Contract>();
  if (!contract) return "";
  return name_of(contract->half_operands ? kFloat16 : contract->has_words() ? kInt8 : contract->sum_type());
}

double Launch::points(ir::Evaluator& sizes) const {
  double product = 1;
  for (const ir::Dim& extent : loops_) product *= static_cast<double>(sizes(extent));
  return product;
}

double Launch::flops(ir::Evaluator& sizes) const {
  if (const auto* contract = node_.as<ir::Contract>()) return (contract->has_words() ? 8 : 2) * points(sizes);
  if (!node_.as<ir::Attention>()) return 0;
  const auto loop = [&](size_t i) { return static_cast<double>(sizes(loops_[i])); };
  const double scores = loop(0) * loop(1) * loop(3);  // Batches, queries and keys.
  return 2 * scores * (loop(2) + loop(4));            // Columns and depth.
}

double Launch::work(ir::Evaluator& sizes) const {
  constexpr double kFlopsForEachLoad = 32;  // About what a GPU can compute while memory delivers an element.
  const double in_products = flops(sizes);
  return in_products > 0 ? in_products : kFlopsForEachLoad * points(sizes);
}

std::shared_ptr<const ShaderVariant> Launch::find(const kernels::Dispatch& dispatch, Extremes extremes) const {
  const std::scoped_lock lock(mutex_);
  const auto found =
      std::ranges::find(variants_, key_of(dispatch, extremes), [](const auto& entry) { return entry.first; });
  return found == variants_.end() ? nullptr : found->second;
}

std::shared_ptr<const ShaderVariant> Launch::compile(const kernels::Dispatch& dispatch, Extremes extremes, Gpu& gpu,
                                                     const Options& options) const {
  kernels::Shader shader = dispatch.write_shader(extremes.width);
  const vulkan::PipelineSettings settings{
      .subgroup_size = shader.subgroup_size,
      .is_divisible = extremes.is_divisible,
      .label = fmt::format("{} [{} {}]", fmt::join(node_.origins, ", "), primitive(), dispatch.variant)};
  auto compiled = std::make_shared<const ShaderVariant>(
      ShaderVariant{dispatch.variant, settings.label, std::move(shader.parameters), shader.spills_parameters,
                    extremes.is_divisible, shader.uses_matrix_units, std::move(shader.range_checks),
                    gpu.pipelines().get(shader.source, settings, options.cache_dir)});
  const std::scoped_lock lock(mutex_);
  return variants_.emplace_back(key_of(dispatch, extremes), std::move(compiled)).second;
}

}  // namespace pumice::runtime
