// The inside of a Device, for this folder only.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <string>

#include "vulkan/adapter.h"
#include "vulkan/api.h"
#include "vulkan/fork.h"
#include "vulkan/owned.h"

struct VmaAllocator_T;

namespace pumice::vulkan {

struct Capabilities;
struct ExternalDevice;

struct Context {
  Context(const Instance& home, Adapter chosen) : instance(home), adapter(std::move(chosen)) {}
  ~Context();

  // These are apart from the constructor, so that a failure halfway is cleaned up.
  void open();
  void borrow(const ExternalDevice& external, const Capabilities& capabilities);

  // Fails if the device is lost, or this is a forked child.
  void require_usable() const;

  // As the free function, and remembers a lost device.
  void check(VkResult result, const char* action) const;

  // Calls a vkCreate function that has the usual signature.
  template <typename Info, typename Object>
  Owned<Object> create(VkResult(VKAPI_PTR* function)(VkDevice, const Info*, const VkAllocationCallbacks*, Object**),
                       const Info& info, const char* action) const {
    require_usable();
    Object* object = nullptr;
    check(function(device, &info, nullptr, &object), action);
    return Owned<Object>(object, Destroy{this});
  }

  // Names an object for GPU captures.
  void label(VkObjectType type, const void* object, const std::string& text) const;

  const Instance instance;
  const Adapter adapter;

  VkDevice device = VK_NULL_HANDLE;
  bool is_external = false;
  DeviceFunctions vk;
  VmaAllocator_T* allocator = nullptr;
  Owned<VkPipelineLayout_T> pipeline_layout;  // Of every pipeline.

  uint32_t queue_family = 0;
  VkQueue queue = VK_NULL_HANDLE;
  std::mutex queue_mutex;
  // On the application's queue, this surrounds each submission: the application may use any stage.
  Owned<VkCommandPool_T> interop_barrier_pool;
  VkCommandBuffer interop_barrier = VK_NULL_HANDLE;

  uint32_t timestamp_bits = 0;  // 0 if the queue has no clock.
  double nanoseconds_per_tick = 0;

  mutable std::atomic<bool> lost = false;

 private:
  void finish_opening(const Capabilities& capabilities);
  void record_interop_barrier();
};

}  // namespace pumice::vulkan
