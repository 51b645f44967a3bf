#include "vulkan/context.h"

#include <vector>

#include "base/error.h"
#include "vulkan/capabilities.h"
#include "vulkan/vma.h"

namespace pumice::vulkan {
namespace {

// Enables what the profile promises and little else, so that the validation layer catches a kernel that uses more.
VkDevice create_device(const Capabilities& capabilities, const DeviceProfile& profile, uint32_t queue_family) {
  const Features& offered = capabilities.features;
  Features enabled;
  std::vector<const char*> extensions;
  chain(enabled.v10, enabled.v11);
  chain(enabled.v10, enabled.v12);

  enabled.v10.features.shaderInt64 = VK_TRUE;
  enabled.v10.features.shaderInt16 = offered.v10.features.shaderInt16;
  enabled.v10.features.shaderFloat64 = profile.float64;
  enabled.v11.storageBuffer16BitAccess = profile.storage16;
  enabled.v12.bufferDeviceAddress = VK_TRUE;
  enabled.v12.storageBuffer8BitAccess = profile.storage8;
  enabled.v12.shaderFloat16 = profile.float16;
  enabled.v12.shaderInt8 = offered.v12.shaderInt8;
  enabled.v12.scalarBlockLayout = offered.v12.scalarBlockLayout;
  enabled.v12.shaderSubgroupExtendedTypes = offered.v12.shaderSubgroupExtendedTypes;
  enabled.v12.vulkanMemoryModel = offered.v12.vulkanMemoryModel;
  enabled.v12.vulkanMemoryModelDeviceScope = offered.v12.vulkanMemoryModelDeviceScope;

  if (profile.subgroup_size != 0) {
    extensions.push_back(VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME);
    chain(enabled.v10, enabled.subgroups);
    enabled.subgroups.subgroupSizeControl = VK_TRUE;
    enabled.subgroups.computeFullSubgroups = VK_TRUE;
  }
  if (profile.matrix) {
    extensions.push_back(VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME);
    chain(enabled.v10, enabled.matrix);
    enabled.matrix.cooperativeMatrix = VK_TRUE;
  }
  constexpr const char* kPortabilitySubset = "VK_KHR_portability_subset";  // Must be enabled wherever it is offered.
  if (capabilities.has(kPortabilitySubset)) extensions.push_back(kPortabilitySubset);

  const float priority = 1;
  const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueFamilyIndex = queue_family,
                                      .queueCount = 1,
                                      .pQueuePriorities = &priority};
  const VkDeviceCreateInfo info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                .pNext = &enabled.v10,
                                .queueCreateInfoCount = 1,
                                .pQueueCreateInfos = &queue,
                                .enabledExtensionCount = static_cast<uint32_t>(extensions.size()),
                                .ppEnabledExtensionNames = extensions.data()};
  VkDevice device = VK_NULL_HANDLE;
  check(Instance::get().vkCreateDevice(capabilities.physical_device, &info, nullptr, &device), "open the GPU");
  return device;
}

VmaAllocator create_allocator(VkPhysicalDevice physical_device, VkDevice device) {
  const Instance& instance = Instance::get();
  const VmaVulkanFunctions functions{.vkGetInstanceProcAddr = instance.vkGetInstanceProcAddr,
                                     .vkGetDeviceProcAddr = instance.vkGetDeviceProcAddr};
  const VmaAllocatorCreateInfo info{
      .flags = VMA_ALLOCATOR_CREATE_BUFFER_DEVICE_ADDRESS_BIT,
      .physicalDevice = physical_device,
      .device = device,
      // A sixteenth of VMA's default: it keeps one empty block, and the desktop may need that memory.
      .preferredLargeHeapBlockSize = VkDeviceSize{16} << 20,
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
  if (!context.inherited()) function(context.device, object, nullptr);
}

}  // namespace

void Context::open() {
  const Capabilities capabilities(adapter.physical_device);
  queue_family = capabilities.queue_family.value_or(0);
  timestamp_bits = capabilities.timestamp_bits;
  nanoseconds_per_tick = capabilities.v10.limits.timestampPeriod;

  device = create_device(capabilities, adapter.profile, queue_family);
  vk = DeviceFunctions::load(device);
  vk.vkGetDeviceQueue(device, queue_family, 0, &queue);
  allocator = create_allocator(adapter.physical_device, device);

  const VkPushConstantRange push_constants{.stageFlags = VK_SHADER_STAGE_COMPUTE_BIT,
                                           .size = static_cast<uint32_t>(adapter.profile.push_constant_bytes)};
  const VkPipelineLayoutCreateInfo layout{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                          .pushConstantRangeCount = 1,
                                          .pPushConstantRanges = &push_constants};
  pipeline_layout = create(vk.vkCreatePipelineLayout, layout, "create the pipeline layout");
}

Context::~Context() {
  if (device == VK_NULL_HANDLE || inherited()) return;
  pipeline_layout.reset();
  vmaDestroyAllocator(allocator);
  vk.vkDestroyDevice(device, nullptr);
}

void Context::require_usable() const {
  if (inherited()) {
    fail(Fault::kDevice,
         "The GPU was opened before this process was forked, and cannot be used here. Spawn the process instead: in "
         "Python, multiprocessing.get_context(\"spawn\").");
  }
  if (lost) check(VK_ERROR_DEVICE_LOST, "use the GPU");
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
