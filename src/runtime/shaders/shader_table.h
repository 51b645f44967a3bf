// The pipelines of one program, by the numbers that its plans know them by.
#pragma once

#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "program/shader_module.h"
#include "runtime/shaders/pipeline_cache.h"

namespace pumice::runtime {

struct LoadedShader {
  std::shared_ptr<const vulkan::Pipeline> pipeline;
  // As in the ShaderModule.
  std::string label;
  bool is_divisible = false;
  std::vector<ir::Narrowings> range_checks;
};

// Thread-safe.
class ShaderTable {
 public:
  ShaderTable(PipelineCache& pipelines, std::optional<std::filesystem::path> cache_dir, ShaderArchive& archive)
      : pipelines_(pipelines), cache_dir_(std::move(cache_dir)), archive_(archive) {}

  // Compiles the shader, unless the pipeline cache has it. Loading one twice is harmless.
  void load(const program::ShaderModule& module);

  // The reference stays valid for as long as the table lives.
  const LoadedShader& operator[](program::ShaderId id) const;

 private:
  PipelineCache& pipelines_;
  std::optional<std::filesystem::path> cache_dir_;
  ShaderArchive& archive_;
  mutable std::mutex mutex_;
  std::unordered_map<program::ShaderId, LoadedShader> shaders_;
};

}  // namespace pumice::runtime
