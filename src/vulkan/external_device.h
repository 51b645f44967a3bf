// A device and a queue that belong to the application.
#pragma once

#include <cstdint>

#include "vulkan/api.h"

namespace pumice::vulkan {

struct ExternalDevice {
  Instance instance;
  VkPhysicalDevice physical_device = VK_NULL_HANDLE;
  VkDevice device = VK_NULL_HANDLE;
  const VkDeviceCreateInfo* create_info = nullptr;  // Read only while a Device is being made.
  uint32_t queue_family = 0;
  VkQueue queue = VK_NULL_HANDLE;
};

}  // namespace pumice::vulkan
