// One GPU, with what all of its ORT sessions share: the device, ORT's tensors and the compiled shaders.
#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "runtime/execution/batcher.h"
#include "runtime/memory/copy_queue.h"
#include "runtime/memory/tensor_heap.h"
#include "runtime/shaders/pipeline_cache.h"
#include "vulkan/adapter.h"
#include "vulkan/device.h"

namespace pumice::runtime {

class SessionMemory;

// Thread-safe.
class Gpu {
 public:
  // The GPU of `vulkan::adapters()[adapter_index]`. If the application has attached a device, it is that one. Otherwise
  // Pumice opens its own on first use, and again if the device is lost. It is never destroyed at exit, since the driver
  // may have shut down by then.
  static std::shared_ptr<Gpu> shared(size_t adapter_index);

  // Makes the application's device the one for its adapter, and returns that adapter's index.
  static size_t attach(const vulkan::ExternalDevice& external);
  // These reject an adapter that has no device attached.
  static std::shared_ptr<Gpu> attached(size_t adapter_index);
  static void detach(size_t adapter_index);

  explicit Gpu(const vulkan::Adapter& adapter) : device_(adapter, [this] { drop_caches(); }) {}
  explicit Gpu(const vulkan::ExternalDevice& external) : device_(external, [this] { drop_caches(); }) {}

  vulkan::Device& device() { return device_; }
  // The device's profile, completed with what only a probe shader can tell. The first call runs that shader.
  const DeviceProfile& profile();
  CopyQueue& copy_queue() { return copy_queue_; }
  TensorHeap& heap() { return heap_; }
  PipelineCache& pipelines() { return pipelines_; }
  Batcher& batcher() { return batcher_; }

  // When memory runs short, every open session is asked to drop its caches.
  void add_session(SessionMemory& session);
  void remove_session(SessionMemory& session) noexcept;

 private:
  void drop_caches() noexcept;

  vulkan::Device device_;
  CopyQueue copy_queue_{device_};
  TensorHeap heap_{device_, copy_queue_};
  PipelineCache pipelines_{device_};
  Batcher batcher_;

  std::mutex profile_mutex_;
  std::optional<DeviceProfile> profile_;
  std::mutex sessions_mutex_;
  std::vector<SessionMemory*> sessions_;
};

}  // namespace pumice::runtime
