// The compiled shaders that travel with a compiled model: those that a session was given, or that it collects for one.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include "runtime/shaders/shader_store.h"

namespace pumice::runtime {

// By a key that covers the source, the GPU and the driver. So a shader for anything else is never found.
using CompiledShaders = std::map<Digest, CompiledShader>;

// Thread-safe.
class ShaderArchive {
 public:
  void add(CompiledShaders shaders) {
    const std::scoped_lock lock(mutex_);
    given_.merge(shaders);
  }
  std::optional<CompiledShader> find(const Digest& key) const {
    const std::scoped_lock lock(mutex_);
    const auto found = given_.find(key);
    return found == given_.end() ? std::nullopt : std::optional(found->second);
  }

  // Call it before the session compiles anything.
  void start_collecting() {
    static std::atomic<uint64_t> collectors = 0;
    collector_ = ++collectors;
  }
  // Tells one collecting archive from another. 0 if this one does not collect.
  uint64_t collector() const { return collector_; }
  void collect(const Digest& key, const CompiledShader& shader) {
    const std::scoped_lock lock(mutex_);
    if (collector_ != 0) collected_.emplace(key, shader);
  }
  CompiledShaders take_collected() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(collected_, {});
  }

 private:
  uint64_t collector_ = 0;
  mutable std::mutex mutex_;
  CompiledShaders given_;
  CompiledShaders collected_;
};

}  // namespace pumice::runtime
