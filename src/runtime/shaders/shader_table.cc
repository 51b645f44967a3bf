#include "runtime/shaders/shader_table.h"

#include <utility>

namespace pumice::runtime {

void ShaderTable::load(const program::ShaderModule& module) {
  if (const std::scoped_lock lock(mutex_); shaders_.contains(module.id)) return;
  const vulkan::PipelineSettings settings{module.subgroup_size, module.is_divisible, module.label};
  LoadedShader shader{pipelines_.get(module.source, settings, cache_dir_, &archive_), module.label, module.is_divisible,
                      module.range_checks};
  const std::scoped_lock lock(mutex_);
  shaders_.try_emplace(module.id, std::move(shader));
}

const LoadedShader& ShaderTable::operator[](program::ShaderId id) const {
  const std::scoped_lock lock(mutex_);
  return shaders_.at(id);
}

}  // namespace pumice::runtime
