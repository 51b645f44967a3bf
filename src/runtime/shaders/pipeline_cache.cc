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
                               const vulkan::PipelineSettings& settings,
                               const std::optional<std::filesystem::path>& cache_dir, ShaderArchive* archive) {
  const Digest key = Digest::of(fmt::format("{}\n{}\n{}\n{}", device.adapter().cache_key,
                                            vulkan::glsl_compiler_version(), key_of(settings), glsl));
  const auto store = cache_dir ? std::optional(ShaderStore(*cache_dir)) : std::nullopt;
  std::optional<CompiledShader> shader = archive ? archive->find(key) : std::nullopt;
  if (!shader && store) shader = store->load(key);
  const bool is_new = !shader;
  if (is_new) shader = {.spirv = compile(glsl)};

  const bool needs_driver_cache = !is_new || store || (archive && archive->collector() != 0);
  vulkan::Pipeline pipeline(device, shader->spirv, settings, needs_driver_cache ? &shader->driver_cache : nullptr);
  if (is_new && store) store->save(key, *shader);
  if (archive) archive->collect(key, *shader);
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
                                                           const std::optional<std::filesystem::path>& cache_dir,
                                                           ShaderArchive* archive) {
  // The directory and the collector are in the key, so that a shader reaches them even if another session compiled it.
  const Digest source = Digest::of(glsl);
  const size_t directory = cache_dir ? std::filesystem::hash_value(*cache_dir) : 0;
  const auto entry = entry_for(Digest::of(
      fmt::format("{} {} {} {}", source.hex(), key_of(settings), directory, archive ? archive->collector() : 0)));

  const std::scoped_lock lock(entry->mutex);
  if (!entry->pipeline) {
    dump(fmt::format("shader-{:.8}.glsl", source.hex()), glsl);
    entry->pipeline =
        std::make_shared<const vulkan::Pipeline>(load_or_build(device_, glsl, settings, cache_dir, archive));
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
