// The inside of a Device, for this folder only.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

#include "base/platform.h"
#include "vulkan/adapter.h"
#include "vulkan/api.h"
#include "vulkan/owned.h"

struct VmaAllocator_T;

namespace pumice::vulkan {

struct Context {
  explicit Context(Adapter chosen) : adapter(std::move(chosen)) {}
  ~Context();

  // Creates the device and the rest. Apart from the constructor, so that a failure halfway is cleaned up.
  void open();

  // A forked child has copies of the handles, but not the driver's threads: a call there may never return.
  bool inherited() const { return platform::fork_generation() != fork_generation; }

  // Fails if the device is inherited or lost.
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

  const Adapter adapter;
  const int fork_generation = platform::fork_generation();

  VkDevice device = VK_NULL_HANDLE;
  DeviceFunctions vk;
  VmaAllocator_T* allocator = nullptr;
  Owned<VkPipelineLayout_T> pipeline_layout;  // Of every pipeline.

  uint32_t queue_family = 0;
  VkQueue queue = VK_NULL_HANDLE;
  std::mutex queue_mutex;

  uint32_t timestamp_bits = 0;  // 0 if the queue has no clock.
  double nanoseconds_per_tick = 0;

  mutable std::atomic<bool> lost = false;
};

}  // namespace pumice::vulkan
