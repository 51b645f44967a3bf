// One GPU, with what all of its ORT sessions share: the device, ORT's tensors and the compiled shaders.
#pragma once

#include <cstddef>
#include <memory>
#include <mutex>

#include "runtime/pipeline_cache.h"
#include "runtime/tensor_heap.h"
#include "vulkan/adapter.h"
#include "vulkan/device.h"

namespace pumice::runtime {

class Gpu {
 public:
  // The process's own for `vulkan::adapters()[adapter_index]`, made on first use and again if its device is lost.
  // Thread-safe. It is never destroyed: at exit the driver may have shut down already.
  static std::shared_ptr<Gpu> shared(size_t adapter_index);

  explicit Gpu(const vulkan::Adapter& adapter) : device_(adapter), heap_(device_), pipelines_(device_) {}

  vulkan::Device& device() { return device_; }
  // The device's, with what only running a shader can tell. The first call runs it.
  const DeviceProfile& profile();
  TensorHeap& heap() { return heap_; }
  PipelineCache& pipelines() { return pipelines_; }

 private:
  vulkan::Device device_;
  TensorHeap heap_;
  PipelineCache pipelines_;
  std::once_flag probed_;
  DeviceProfile profile_;
};

}  // namespace pumice::runtime
