#include "vulkan/buffer.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>

#include "base/error.h"
#include "base/stats.h"
#include "vulkan/context.h"
#include "vulkan/guard_bytes.h"
#include "vulkan/vma.h"

namespace pumice::vulkan {
namespace {

std::atomic<int64_t>& bytes_held(Memory memory) {
  return memory == Memory::kHost ? stats().staging_bytes : stats().device_bytes;
}

double mebibytes(int64_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

constexpr VkMemoryPropertyFlags kMappable = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;

VmaAllocationCreateInfo placement(const Context& context, Memory memory, VkDeviceSize bytes) {
  // The host reads uncached memory many times more slowly.
  if (memory == Memory::kHost || (memory == Memory::kExchanged && context.copies_in_place())) {
    return {.flags = VMA_ALLOCATION_CREATE_MAPPED_BIT,
            .requiredFlags = kMappable,
            .preferredFlags = VK_MEMORY_PROPERTY_HOST_CACHED_BIT};
  }
  if (memory == Memory::kUploaded && context.copies_in_place())
    return {.flags = VMA_ALLOCATION_CREATE_MAPPED_BIT,
            .preferredFlags = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT | kMappable};
  // On an integrated GPU, all heaps are the same memory.
  if (context.adapter.kind != Adapter::Kind::kDiscrete) return {.preferredFlags = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT};
  // On a discrete one, falling back to host memory would be a silent slowdown, so the allocation fails instead. Some
  // drivers, such as RADV, fall back by themselves once the budget is spent.
  VmaAllocationCreateInfo local{.requiredFlags = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT};
  // VMA holds only a dedicated allocation to the budget. A buffer of over half a block would get one anyway.
  if (context.has_memory_budget && bytes > kBlockBytes / 2)
    local.flags = VMA_ALLOCATION_CREATE_DEDICATED_MEMORY_BIT | VMA_ALLOCATION_CREATE_WITHIN_BUDGET_BIT;
  return local;
}

// How much of the largest heap other processes have left for this one. Without VK_EXT_memory_budget, all of it.
int64_t bytes_on_offer(const Context& context) {
  const Adapter& adapter = context.adapter;
  if (!context.has_memory_budget) return adapter.memory_bytes;
  VkPhysicalDeviceMemoryBudgetPropertiesEXT heaps{.sType =
                                                      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
  VkPhysicalDeviceMemoryProperties2 head{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2,
                                         .pNext = &heaps};
  context.instance.vkGetPhysicalDeviceMemoryProperties2(adapter.physical_device, &head);
  for (uint32_t i = 0; i < head.memoryProperties.memoryHeapCount; ++i) {
    if (std::cmp_equal(head.memoryProperties.memoryHeaps[i].size, adapter.memory_bytes))
      return static_cast<int64_t>(heaps.heapBudget[i]);
  }
  return adapter.memory_bytes;
}

[[noreturn]] void fail_for_memory(const Context& context, int64_t bytes, Memory memory) {
  const Adapter& adapter = context.adapter;
  const double held = mebibytes(bytes_held(memory));
  if (memory == Memory::kHost) {
    fail(Fault::kOutOfMemory, "out of host memory for transfers: asked for {:.1f} MiB, with {:.1f} MiB already held",
         mebibytes(bytes), held);
  }
  fail(Fault::kOutOfMemory,
       "out of memory on {}: asked for {:.1f} MiB; Pumice holds {:.1f} of its {:.1f} MiB, so at most {:.1f} MiB are "
       "available",
       adapter.profile.name, mebibytes(bytes), held, mebibytes(adapter.memory_bytes),
       std::max(mebibytes(bytes_on_offer(context)) - held, 0.0));
}

bool is_shortage(VkResult result) {
  return result == VK_ERROR_OUT_OF_DEVICE_MEMORY || result == VK_ERROR_OUT_OF_HOST_MEMORY;
}

struct Placed {
  VkBuffer buffer = VK_NULL_HANDLE;
  VmaAllocation allocation = nullptr;
  std::byte* mapped = nullptr;
};

VkResult place(const Context& context, const VkBufferCreateInfo& info, Memory memory, Placed& placed) {
  const VmaAllocationCreateInfo where = placement(context, memory, info.size);
  VmaAllocationInfo found{};
  const VkResult result = vmaCreateBufferWithAlignment(context.allocator, &info, &where, kBufferAlignment,
                                                       &placed.buffer, &placed.allocation, &found);
  // VMA maps whole blocks, so it may have a pointer that nobody asked for.
  if (result != VK_SUCCESS || (where.flags & VMA_ALLOCATION_CREATE_MAPPED_BIT) == 0) return result;
  VkMemoryPropertyFlags properties = 0;
  vmaGetAllocationMemoryProperties(context.allocator, placed.allocation, &properties);
  if ((properties & kMappable) == kMappable) placed.mapped = static_cast<std::byte*>(found.pMappedData);
  return result;
}

// For the test mode of guard_bytes.h: puts the buffer in host memory, with room on both sides of it.
VkResult place_between_guard_bytes(const Context& context, const VkBufferCreateInfo& info, Memory /*memory*/,
                                   Placed& placed) {
  placed = {};
  VkResult result = context.vk.vkCreateBuffer(context.device, &info, nullptr, &placed.buffer);
  if (result != VK_SUCCESS) return result;
  VkMemoryRequirements needs{};
  context.vk.vkGetBufferMemoryRequirements(context.device, placed.buffer, &needs);
  needs.alignment = std::max<VkDeviceSize>(needs.alignment, guard_bytes());
  needs.size += 2 * needs.alignment;

  const VmaAllocationCreateInfo where = placement(context, Memory::kHost, needs.size);
  VmaAllocationInfo found{};
  result = vmaAllocateMemory(context.allocator, &needs, &where, &placed.allocation, &found);
  if (result == VK_SUCCESS)
    result = vmaBindBufferMemory2(context.allocator, placed.allocation, needs.alignment, placed.buffer, nullptr);
  if (result == VK_SUCCESS) {
    placed.mapped = static_cast<std::byte*>(found.pMappedData) + needs.alignment;
  } else {
    vmaDestroyBuffer(context.allocator, placed.buffer, placed.allocation);
  }
  return result;
}

uint64_t address_of(const Context& context, VkBuffer buffer) {
  const VkBufferDeviceAddressInfo query{.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, .buffer = buffer};
  return context.vk.vkGetBufferDeviceAddress(context.device, &query);
}

}  // namespace

Buffer::Buffer(Device& device, int64_t bytes, Memory memory, const std::string& label) {
  const Context& context = device.context();
  const DeviceProfile& profile = device.profile();
  context.require_usable();
  ensure(bytes >= 0, "a buffer's size is not negative");
  if (bytes > profile.max_buffer_bytes) {
    fail(Fault::kOutOfMemory, "out of memory on {}: asked for {:.1f} MiB, and one buffer may have {:.1f} MiB",
         profile.name, mebibytes(bytes), mebibytes(profile.max_buffer_bytes));
  }

  // Concurrent sharing saves handing a buffer from one queue family to the other and back.
  const bool is_shared = device.has_transfer_queue() && memory != Memory::kDevice;
  const std::array families{context.compute.family, context.transfer.family};
  const VkBufferCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
      .size = static_cast<VkDeviceSize>(std::max<int64_t>(bytes, 1)),  // Vulkan has no empty buffers.
      .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT |
               VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT,
      .sharingMode = is_shared ? VK_SHARING_MODE_CONCURRENT : VK_SHARING_MODE_EXCLUSIVE,
      .queueFamilyIndexCount = is_shared ? 2U : 0U,
      .pQueueFamilyIndices = families.data(),
  };
  const auto attempt = guard_bytes() > 0 ? place_between_guard_bytes : place;
  Placed placed;
  VkResult result = attempt(context, info, memory, placed);
  if (is_shortage(result)) {
    device.drop_caches();
    vmaSetCurrentFrameIndex(context.allocator, 0);  // This has VMA ask for the budget again.
    result = attempt(context, info, memory, placed);
  }
  if (is_shortage(result)) fail_for_memory(context, bytes, memory);
  context.check(result, "create a buffer");
  buffer_ = {placed.buffer, Release{&context, placed.allocation, bytes, memory}};
  bytes_held(memory) += bytes;

  mapped_ = placed.mapped;
  is_copied_in_place_ = mapped_ != nullptr && context.copies_in_place();
  address_ = address_of(context, placed.buffer);
  if (address_ % kBufferAlignment != 0) {
    fail(Fault::kDevice, "the driver of {} does not align buffers to {} bytes", profile.name, kBufferAlignment);
  }
  context.label(VK_OBJECT_TYPE_BUFFER, placed.buffer, label);
  if (guard_bytes() > 0) watch_guard_bytes(placed.allocation, {mapped_, static_cast<size_t>(bytes)}, label);
}

Buffer::Buffer(Device& device, VkBuffer buffer, int64_t bytes)
    : buffer_(buffer, Release{&device.context(), nullptr, bytes, Memory::kDevice}) {
  device.require_usable();
  address_ = address_of(device.context(), buffer);
}

void Buffer::Release::operator()(VkBuffer buffer) const {
  if (allocation == nullptr) return;
  bytes_held(memory) -= bytes;
  if (is_forked()) return;
  if (guard_bytes() > 0) forget_guard_bytes(allocation);
  vmaDestroyBuffer(context->allocator, buffer, allocation);
}

}  // namespace pumice::vulkan
