// The Vulkan objects behind a Device. Only this folder includes it, so that the layers above never see Vulkan's header.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <string>
#include <vector>

#include "vulkan/adapter.h"
#include "vulkan/api.h"
#include "vulkan/fork.h"
#include "vulkan/owned.h"

struct VmaAllocator_T;

namespace pumice::vulkan {

struct Capabilities;
struct ExternalDevice;

// Of the blocks that VMA puts small buffers in: a sixteenth of its default. It keeps one empty block allocated, and
// other programs may need that memory.
constexpr VkDeviceSize kBlockBytes = VkDeviceSize{16} << 20;

struct Queue {
  uint32_t family = 0;
  VkQueue handle = VK_NULL_HANDLE;
  std::mutex mutex;
  uint64_t submitted = 0;  // Guarded by the mutex.
};

struct Context {
  Context(const Instance& home, Adapter chosen) : instance(home), adapter(std::move(chosen)) {}
  ~Context();

  // Call one of these after the constructor. They are separate so that the destructor can clean up if one fails.
  void open();
  void open_external(const ExternalDevice& external, const Capabilities& capabilities);

  // Fails if the device is lost, or this is a forked child.
  void require_usable() const;

  // As vulkan::check, and also notes if the device is lost.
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

  // On the application's device, copies go through the queue, since they must come after the application's own work.
  bool copies_in_place() const { return adapter.profile.unified_memory && !is_external; }

  // Names an object for GPU captures.
  void label(VkObjectType type, const void* object, const std::string& text) const;

  const Instance instance;
  const Adapter adapter;

  VkDevice device = VK_NULL_HANDLE;
  bool is_external = false;
  DeviceFunctions vk;
  VmaAllocator_T* allocator = nullptr;
  bool has_memory_budget = false;             // The driver says how much memory other processes have left.
  Owned<VkPipelineLayout_T> pipeline_layout;  // All pipelines share it, since they have only push constants.

  Queue compute;
  Queue transfer;  // Its handle is null if there is none.
  // On the application's queue, this barrier is submitted before and after Pumice's commands. It covers all pipeline
  // stages and all memory, because Pumice cannot know how the application writes and reads its buffers.
  Owned<VkCommandPool_T> interop_barrier_pool;
  VkCommandBuffer interop_barrier = VK_NULL_HANDLE;

  uint32_t timestamp_bits = 0;  // 0 if the queue has no clock.
  double nanoseconds_per_tick = 0;

  // For creating pipelines.
  bool can_require_subgroup_size = false;
  bool reports_spills = false;
  std::vector<uint32_t> widths_tied_to_float16;

  mutable std::atomic<bool> lost = false;

 private:
  void finish_opening(const Capabilities& capabilities);
  void record_interop_barrier();
};

}  // namespace pumice::vulkan
