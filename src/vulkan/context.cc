#include "vulkan/context.h"

#include <optional>

#include "base/error.h"
#include "hardware/architecture.h"
#include "vulkan/external_device.h"
#include "vulkan/query/features.h"
#include "vulkan/query/rounding_mode.h"
#include "vulkan/vma.h"

namespace pumice::vulkan {
namespace {

VkDevice create_device(const Capabilities& capabilities, const DeviceProfile& profile, uint32_t compute_family,
                       std::optional<uint32_t> transfer_family) {
  const Requirements needed(capabilities, profile);
  const float priority = 1;
  const auto one_queue_of = [&](uint32_t family) {
    return VkDeviceQueueCreateInfo{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                   .queueFamilyIndex = family,
                                   .queueCount = 1,
                                   .pQueuePriorities = &priority};
  };
  std::vector queues{one_queue_of(compute_family)};
  if (transfer_family) queues.push_back(one_queue_of(*transfer_family));
  const VkDeviceCreateInfo info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                .pNext = &needed.features.v10,
                                .queueCreateInfoCount = static_cast<uint32_t>(queues.size()),
                                .pQueueCreateInfos = queues.data(),
                                .enabledExtensionCount = static_cast<uint32_t>(needed.extensions.size()),
                                .ppEnabledExtensionNames = needed.extensions.data()};
  VkDevice device = VK_NULL_HANDLE;
  check(capabilities.vk.vkCreateDevice(capabilities.physical_device, &info, nullptr, &device), "open the GPU");
  return device;
}

VmaAllocator create_allocator(const Instance& instance, VkPhysicalDevice physical_device, VkDevice device,
                              bool has_budget) {
  const VmaVulkanFunctions functions{.vkGetInstanceProcAddr = instance.vkGetInstanceProcAddr,
                                     .vkGetDeviceProcAddr = instance.vkGetDeviceProcAddr};
  VmaAllocatorCreateFlags flags = VMA_ALLOCATOR_CREATE_BUFFER_DEVICE_ADDRESS_BIT;
  if (has_budget) flags |= VMA_ALLOCATOR_CREATE_EXT_MEMORY_BUDGET_BIT;
  const VmaAllocatorCreateInfo info{
      .flags = flags,
      .physicalDevice = physical_device,
      .device = device,
      .preferredLargeHeapBlockSize = kBlockBytes,
      .pVulkanFunctions = &functions,
      .instance = instance.handle,
      .vulkanApiVersion = kApiVersion,
  };
  VmaAllocator allocator = nullptr;
  check(vmaCreateAllocator(&info, &allocator), "create the memory allocator");
  return allocator;
}

template <typename Function, typename Object>
void destroy(const Context& context, Function function, Object* object) {
  if (!is_forked()) function(context.device, object, nullptr);
}

}  // namespace

void Context::open() {
  require_unforked();
  const Capabilities capabilities(instance, adapter.physical_device);
  compute.family = capabilities.queue_family.value_or(0);
  if (adapter.profile.architecture->draws_desktop)
    compute.family = compute_only_family(capabilities.families).value_or(compute.family);
  const auto transfer_family =
      adapter.profile.transfer_queue ? transfer_only_family(capabilities.families) : std::nullopt;
  device = create_device(capabilities, adapter.profile, compute.family, transfer_family);
  vk = DeviceFunctions::load(instance, device);
  vk.vkGetDeviceQueue(device, compute.family, 0, &compute.handle);
  if (transfer_family) {
    transfer.family = *transfer_family;
    vk.vkGetDeviceQueue(device, transfer.family, 0, &transfer.handle);
  }
  finish_opening(capabilities);
}

void Context::open_external(const ExternalDevice& external, const Capabilities& capabilities) {
  is_external = true;
  compute.family = external.queue_family;
  compute.handle = external.queue;
  device = external.device;
  vk = DeviceFunctions::load(instance, device);
  if (vk.vkGetBufferDeviceAddress == nullptr)
    reject("the VkInstance must be created with an apiVersion of 1.2 or later");
  finish_opening(capabilities);
  record_interop_barrier();
}

void Context::finish_opening(const Capabilities& capabilities) {
  timestamp_bits = capabilities.families.at(compute.family).timestampValidBits;
  nanoseconds_per_tick = capabilities.v10.limits.timestampPeriod;
  can_require_subgroup_size = capabilities.can_require_subgroup_size();
  reports_spills = vulkan::reports_spills(capabilities, adapter.profile) && vk.vkGetPipelineExecutableStatisticsKHR;
  widths_tied_to_float16 = vulkan::widths_tied_to_float16(capabilities);
  has_memory_budget = capabilities.has(VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
  allocator = create_allocator(instance, adapter.physical_device, device, has_memory_budget);

  const VkPushConstantRange push_constants{.stageFlags = VK_SHADER_STAGE_COMPUTE_BIT,
                                           .size = static_cast<uint32_t>(adapter.profile.push_constant_bytes)};
  const VkPipelineLayoutCreateInfo layout{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                          .pushConstantRangeCount = 1,
                                          .pPushConstantRanges = &push_constants};
  pipeline_layout = create(vk.vkCreatePipelineLayout, layout, "create the pipeline layout");
}

void Context::record_interop_barrier() {
  interop_barrier_pool = create(
      vk.vkCreateCommandPool, {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, .queueFamilyIndex = compute.family},
      "create a command pool");
  const VkCommandBufferAllocateInfo one{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                        .commandPool = interop_barrier_pool.get(),
                                        .commandBufferCount = 1};
  check(vk.vkAllocateCommandBuffers(device, &one, &interop_barrier), "create a command buffer");

  const VkCommandBufferBeginInfo begin{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                       .flags = VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT};
  const VkMemoryBarrier barrier{.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                                .srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
                                .dstAccessMask = VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT};
  constexpr VkPipelineStageFlags kAll = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
  check(vk.vkBeginCommandBuffer(interop_barrier, &begin), "begin a recording");
  vk.vkCmdPipelineBarrier(interop_barrier, kAll, kAll, 0, 1, &barrier, 0, nullptr, 0, nullptr);
  check(vk.vkEndCommandBuffer(interop_barrier), "finish a recording");
}

Context::~Context() {
  if (device == VK_NULL_HANDLE || is_forked()) return;
  interop_barrier_pool.reset();
  pipeline_layout.reset();
  vmaDestroyAllocator(allocator);
  if (!is_external) vk.vkDestroyDevice(device, nullptr);
}

void Context::require_usable() const {
  require_unforked();
  if (lost) check(VK_ERROR_DEVICE_LOST, "use the GPU");
}

void Context::label(VkObjectType type, const void* object, const std::string& text) const {
  if (instance.vkSetDebugUtilsObjectNameEXT == nullptr || text.empty()) return;
  const VkDebugUtilsObjectNameInfoEXT info{.sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_OBJECT_NAME_INFO_EXT,
                                           .objectType = type,
                                           .objectHandle = reinterpret_cast<uint64_t>(object),
                                           .pObjectName = text.c_str()};
  instance.vkSetDebugUtilsObjectNameEXT(device, &info);  // A failure only loses the name.
}

void Context::check(VkResult result, const char* action) const {
  if (result == VK_ERROR_DEVICE_LOST) lost = true;
  vulkan::check(result, action);
}

void Destroy::operator()(VkCommandPool pool) const { destroy(*context, context->vk.vkDestroyCommandPool, pool); }
void Destroy::operator()(VkFence fence) const { destroy(*context, context->vk.vkDestroyFence, fence); }
void Destroy::operator()(VkPipeline pipeline) const { destroy(*context, context->vk.vkDestroyPipeline, pipeline); }
void Destroy::operator()(VkPipelineCache cache) const { destroy(*context, context->vk.vkDestroyPipelineCache, cache); }
void Destroy::operator()(VkPipelineLayout layout) const {
  destroy(*context, context->vk.vkDestroyPipelineLayout, layout);
}
void Destroy::operator()(VkQueryPool pool) const { destroy(*context, context->vk.vkDestroyQueryPool, pool); }
void Destroy::operator()(VkShaderModule shader) const { destroy(*context, context->vk.vkDestroyShaderModule, shader); }

}  // namespace pumice::vulkan
