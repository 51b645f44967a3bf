#include "runtime/launch.h"

namespace pumice::runtime {

const char* Launch::primitive() const {
  if (node_.as<ir::Contract>()) return "contract";
  if (node_.as<ir::Attention>()) return "attention";
  if (node_.as<ir::Reduce>()) return "reduce";
  if (node_.as<ir::Scan>()) return "scan";
  return "map";
}

std::shared_ptr<const ShaderVariant> Launch::find(const kernels::Dispatch& dispatch, kernels::IndexWidth width) const {
  const std::scoped_lock lock(mutex_);
  const auto found = variants_.find({dispatch.variant, width});
  return found == variants_.end() ? nullptr : found->second;
}

std::shared_ptr<const ShaderVariant> Launch::compile(const kernels::Dispatch& dispatch, kernels::IndexWidth width,
                                                     Gpu& gpu, const Options& options) const {
  kernels::Shader shader = dispatch.write_shader(width);
  auto compiled = std::make_shared<const ShaderVariant>(
      ShaderVariant{this, dispatch.variant, std::move(shader.parameters), shader.spills_parameters,
                    gpu.pipelines().get(shader.source, shader.subgroup_size, options.cache_dir)});
  const std::scoped_lock lock(mutex_);
  return variants_[{dispatch.variant, width}] = std::move(compiled);
}

}  // namespace pumice::runtime
