// The Vulkan functions that Pumice calls. They are looked up at run time, so the library loads without Vulkan.
#pragma once

#include <vulkan/vulkan_core.h>

#include <cstdint>
#include <vector>

namespace pumice::vulkan {

constexpr uint32_t kApiVersion = VK_API_VERSION_1_2;

#define PUMICE_INSTANCE_FUNCTIONS(F)                   \
  F(vkCreateDevice)                                    \
  F(vkEnumerateDeviceExtensionProperties)              \
  F(vkEnumeratePhysicalDevices)                        \
  F(vkGetDeviceProcAddr)                               \
  F(vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR) \
  F(vkGetPhysicalDeviceFeatures2)                      \
  F(vkGetPhysicalDeviceMemoryProperties)               \
  F(vkGetPhysicalDeviceMemoryProperties2)              \
  F(vkGetPhysicalDeviceProperties)                     \
  F(vkGetPhysicalDeviceProperties2)                    \
  F(vkGetPhysicalDeviceQueueFamilyProperties)

// Null where the instance lacks VK_EXT_debug_utils.
#define PUMICE_LABEL_FUNCTIONS(F) \
  F(vkCmdBeginDebugUtilsLabelEXT) \
  F(vkCmdEndDebugUtilsLabelEXT)   \
  F(vkSetDebugUtilsObjectNameEXT)

#define PUMICE_DEVICE_FUNCTIONS(F)        \
  F(vkAllocateCommandBuffers)             \
  F(vkBeginCommandBuffer)                 \
  F(vkCmdBindPipeline)                    \
  F(vkCmdCopyBuffer)                      \
  F(vkCmdDispatch)                        \
  F(vkCmdFillBuffer)                      \
  F(vkCmdPipelineBarrier)                 \
  F(vkCmdPushConstants)                   \
  F(vkCmdResetQueryPool)                  \
  F(vkCmdUpdateBuffer)                    \
  F(vkCmdWriteTimestamp)                  \
  F(vkCreateBuffer)                       \
  F(vkCreateCommandPool)                  \
  F(vkCreateComputePipelines)             \
  F(vkCreateFence)                        \
  F(vkCreatePipelineCache)                \
  F(vkCreatePipelineLayout)               \
  F(vkCreateQueryPool)                    \
  F(vkCreateShaderModule)                 \
  F(vkDestroyCommandPool)                 \
  F(vkDestroyDevice)                      \
  F(vkDestroyFence)                       \
  F(vkDestroyPipeline)                    \
  F(vkDestroyPipelineCache)               \
  F(vkDestroyPipelineLayout)              \
  F(vkDestroyQueryPool)                   \
  F(vkDestroyShaderModule)                \
  F(vkEndCommandBuffer)                   \
  F(vkFreeCommandBuffers)                 \
  F(vkGetBufferDeviceAddress)             \
  F(vkGetBufferMemoryRequirements)        \
  F(vkGetDeviceQueue)                     \
  F(vkGetFenceStatus)                     \
  F(vkGetPipelineCacheData)               \
  F(vkGetPipelineExecutableStatisticsKHR) \
  F(vkGetQueryPoolResults)                \
  F(vkQueueSubmit)                        \
  F(vkResetCommandBuffer)                 \
  F(vkResetFences)                        \
  F(vkWaitForFences)

#define PUMICE_DECLARE_FUNCTION(name) PFN_##name name = nullptr;

struct Instance {
  // Pumice's own instance, which is made on first use and never destroyed. If there is no Vulkan loader or no driver,
  // this fails with advice on installing one.
  static const Instance& get();
  static Instance load(PFN_vkGetInstanceProcAddr get_address, VkInstance handle);

  VkInstance handle = VK_NULL_HANDLE;
  PFN_vkGetInstanceProcAddr vkGetInstanceProcAddr = nullptr;
  PUMICE_INSTANCE_FUNCTIONS(PUMICE_DECLARE_FUNCTION)
  PUMICE_LABEL_FUNCTIONS(PUMICE_DECLARE_FUNCTION)
};

// These call one device's driver directly, which saves the Vulkan loader's dispatch.
struct DeviceFunctions {
  static DeviceFunctions load(const Instance& instance, VkDevice device);

  PUMICE_DEVICE_FUNCTIONS(PUMICE_DECLARE_FUNCTION)
};

#undef PUMICE_DECLARE_FUNCTION

// Throws if `result` is an error. `action` completes "Vulkan could not ...".
void check(VkResult result, const char* action);

// Vulkan's idiom for reading a list: `query(&count, nullptr)`, and then `query(&count, items)`. Empty on an error.
template <typename Item, typename Query>
std::vector<Item> enumerate(const Query& query, const Item& blank = {}) {
  uint32_t count = 0;
  if (query(&count, nullptr) < 0) return {};
  std::vector<Item> items(count, blank);
  if (query(&count, items.data()) < 0) return {};
  items.resize(count);
  return items;
}

// Puts `link` into the pNext chain of `head`.
template <typename Head, typename Link>
void chain(Head& head, Link& link) {
  link.pNext = head.pNext;
  head.pNext = &link;
}

}  // namespace pumice::vulkan
