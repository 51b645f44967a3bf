#include "vulkan/buffer.h"

#include <algorithm>
#include <atomic>

#include "base/error.h"
#include "base/stats.h"
#include "vulkan/context.h"
#include "vulkan/vma.h"

namespace pumice::vulkan {
namespace {

std::atomic<int64_t>& bytes_held(Memory memory) {
  return memory == Memory::kDevice ? stats().device_bytes : stats().staging_bytes;
}

double mebibytes(int64_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

VmaAllocationCreateInfo placement(Memory memory, Adapter::Kind kind) {
  if (memory == Memory::kHost) {
    return {.flags = VMA_ALLOCATION_CREATE_MAPPED_BIT,
            .requiredFlags = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
            .preferredFlags = VK_MEMORY_PROPERTY_HOST_CACHED_BIT};
  }
  // Spilling across the bus would be a silent slowdown. An integrated GPU's heaps are all the same memory.
  if (kind == Adapter::Kind::kDiscrete) return {.requiredFlags = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT};
  return {.preferredFlags = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT};
}

[[noreturn]] void fail_for_memory(const Adapter& adapter, int64_t bytes, Memory memory) {
  const double held = mebibytes(bytes_held(memory));
  if (memory == Memory::kHost) {
    fail(Fault::kOutOfMemory, "out of host memory for transfers: asked for {:.1f} MiB, with {:.1f} MiB already held",
         mebibytes(bytes), held);
  }
  fail(Fault::kOutOfMemory, "out of memory on {}: asked for {:.1f} MiB, with {:.1f} MiB of {:.1f} MiB held by Pumice",
       adapter.profile.name, mebibytes(bytes), held, mebibytes(adapter.memory_bytes));
}

}  // namespace

Buffer::Buffer(Device& device, int64_t bytes, Memory memory) {
  const Context& context = device.context();
  const DeviceProfile& profile = device.profile();
  context.require_usable();
  ensure(bytes >= 0, "a buffer's size is not negative");
  if (bytes > profile.max_buffer_bytes) {
    fail(Fault::kOutOfMemory, "out of memory on {}: asked for {:.1f} MiB, and one buffer may have {:.1f} MiB",
         profile.name, mebibytes(bytes), mebibytes(profile.max_buffer_bytes));
  }

  const VkBufferCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
      .size = static_cast<VkDeviceSize>(std::max<int64_t>(bytes, 1)),  // Vulkan has no empty buffers.
      .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT |
               VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT,
  };
  const VmaAllocationCreateInfo where = placement(memory, context.adapter.kind);
  VkBuffer buffer = VK_NULL_HANDLE;
  VmaAllocation allocation = nullptr;
  VmaAllocationInfo placed{};
  const VkResult result =
      vmaCreateBufferWithAlignment(context.allocator, &info, &where, kBufferAlignment, &buffer, &allocation, &placed);
  if (result == VK_ERROR_OUT_OF_DEVICE_MEMORY || result == VK_ERROR_OUT_OF_HOST_MEMORY) {
    fail_for_memory(context.adapter, bytes, memory);
  }
  context.check(result, "create a buffer");
  buffer_ = {buffer, Release{&context, allocation, bytes, memory}};
  bytes_held(memory) += bytes;

  // VMA maps whole blocks, and on unified memory one block can hold both kinds.
  if (memory == Memory::kHost) mapped_ = static_cast<std::byte*>(placed.pMappedData);
  const VkBufferDeviceAddressInfo query{.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, .buffer = buffer};
  address_ = context.vk.vkGetBufferDeviceAddress(context.device, &query);
  if (address_ % kBufferAlignment != 0) {
    fail(Fault::kDevice, "the driver of {} does not align buffers to {} bytes", profile.name, kBufferAlignment);
  }
}

void Buffer::Release::operator()(VkBuffer buffer) const {
  if (!context->inherited()) vmaDestroyBuffer(context->allocator, buffer, allocation);
  bytes_held(memory) -= bytes;
}

}  // namespace pumice::vulkan
