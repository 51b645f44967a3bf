// Turns GLSL into pipelines, compiling each source once: in memory for this process, and on disk for the next.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "base/hash.h"
#include "runtime/shaders/shader_archive.h"
#include "vulkan/device.h"
#include "vulkan/pipeline.h"

namespace pumice::runtime {

class PipelineCache {
 public:
  // It is an LRU cache of `capacity` pipelines. One that is evicted lives on for as long as somebody holds it.
  explicit PipelineCache(vulkan::Device& device, size_t capacity = 4096) : device_(device), capacity_(capacity) {}

  // Thread-safe: requests for one source compile it once, and different sources compile in parallel. A corrupt, stale
  // or unwritable `cache_dir` is never an error. What comes from there, or from `archive`, does not count in
  // `shaders_compiled`. A pipeline keeps the label of its first request.
  std::shared_ptr<const vulkan::Pipeline> get(const std::string& glsl, const vulkan::PipelineSettings& settings,
                                              const std::optional<std::filesystem::path>& cache_dir,
                                              ShaderArchive* archive = nullptr);

 private:
  struct Entry;

  std::shared_ptr<Entry> entry_for(const Digest& key);

  vulkan::Device& device_;
  size_t capacity_;
  std::mutex mutex_;
  std::map<Digest, std::shared_ptr<Entry>> entries_;
  uint64_t requests_ = 0;
};

}  // namespace pumice::runtime
