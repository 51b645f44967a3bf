#include "runtime/shaders/pipeline_cache.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <utility>

#include "base/dump.h"
#include "base/stats.h"
#include "runtime/shaders/shader_store.h"
#include "vulkan/glsl.h"

namespace pumice::runtime {
namespace {

std::vector<uint32_t> compile(const std::string& glsl) {
  std::vector<uint32_t> spirv = vulkan::compile_glsl(glsl);
  ++stats().shaders_compiled;
  return spirv;
}

std::string key_of(const vulkan::PipelineSettings& settings) {
  return fmt::format("{} {}", settings.subgroup_size, settings.is_divisible);
}

vulkan::Pipeline load_or_build(vulkan::Device& device, const std::string& glsl,
                               const vulkan::PipelineSettings& settings, const ShaderStore& store) {
  const Digest key = Digest::of(fmt::format("{}\n{}\n{}\n{}", device.adapter().cache_key,
                                            vulkan::glsl_compiler_version(), key_of(settings), glsl));
  if (auto stored = store.load(key)) return {device, stored->spirv, settings, &stored->driver_cache};

  CompiledShader shader{.spirv = compile(glsl)};
  vulkan::Pipeline pipeline(device, shader.spirv, settings, &shader.driver_cache);
  store.save(key, shader);
  return pipeline;
}

}  // namespace

struct PipelineCache::Entry {
  uint64_t last_request = 0;  // Guarded by the cache's mutex.

  std::mutex mutex;  // Held while compiling.
  std::shared_ptr<const vulkan::Pipeline> pipeline;
};

std::shared_ptr<const vulkan::Pipeline> PipelineCache::get(const std::string& glsl,
                                                           const vulkan::PipelineSettings& settings,
                                                           const std::optional<std::filesystem::path>& cache_dir) {
  // The directory is in the key, so that a shader reaches it even if an ORT session without one compiled it first.
  const Digest source = Digest::of(glsl);
  const size_t directory = cache_dir ? std::filesystem::hash_value(*cache_dir) : 0;
  const auto entry = entry_for(Digest::of(fmt::format("{} {} {}", source.hex(), key_of(settings), directory)));

  const std::scoped_lock lock(entry->mutex);
  if (!entry->pipeline) {
    dump(fmt::format("shader-{:.8}.glsl", source.hex()), glsl);
    entry->pipeline = std::make_shared<const vulkan::Pipeline>(
        cache_dir ? load_or_build(device_, glsl, settings, ShaderStore(*cache_dir))
                  : vulkan::Pipeline(device_, compile(glsl), settings));
  }
  return entry->pipeline;
}

std::shared_ptr<PipelineCache::Entry> PipelineCache::entry_for(const Digest& key) {
  const std::scoped_lock lock(mutex_);
  auto found = entries_.find(key);
  if (found == entries_.end()) {
    // A search of the whole cache is nothing beside the compilation that follows.
    if (!entries_.empty() && entries_.size() >= capacity_) {
      entries_.erase(std::ranges::min_element(entries_, {}, [](const auto& e) { return e.second->last_request; }));
    }
    found = entries_.emplace(key, std::make_shared<Entry>()).first;
  }
  found->second->last_request = ++requests_;
  return found->second;
}

}  // namespace pumice::runtime
