#include "vulkan/query/capabilities.h"

#include <algorithm>

namespace pumice::vulkan {

Capabilities::Capabilities(const Instance& instance, VkPhysicalDevice device) : vk(instance), physical_device(device) {
  vk.vkGetPhysicalDeviceProperties(device, &v10);
  if (v10.apiVersion < kApiVersion) return;

  extensions = enumerate<VkExtensionProperties>([&](uint32_t* count, VkExtensionProperties* items) {
    return vk.vkEnumerateDeviceExtensionProperties(device, nullptr, count, items);
  });
  v11 = properties<decltype(v11)>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES);
  v12 = properties<decltype(v12)>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES);
  subgroups = properties<decltype(subgroups)>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES,
                                              VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME);
  vk.vkGetPhysicalDeviceMemoryProperties(device, &memory);

  chain(features.v10, features.v11);
  chain(features.v10, features.v12);
  if (has(VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME)) chain(features.v10, features.subgroups);
  if (has(VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME)) chain(features.v10, features.matrix);
  if (has(VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME)) chain(features.v10, features.dots);
  if (has(VK_KHR_SHADER_BFLOAT16_EXTENSION_NAME)) chain(features.v10, features.bfloat16);
  if (has(VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME)) chain(features.v10, features.statistics);
  if (has(MixedDotProductFeatures::kExtension)) chain(features.v10, features.mixed_dots);
  vk.vkGetPhysicalDeviceFeatures2(device, &features.v10);

  if (features.matrix.cooperativeMatrix && vk.vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR != nullptr) {
    matrices = enumerate<VkCooperativeMatrixPropertiesKHR>(
        [&](uint32_t* count, VkCooperativeMatrixPropertiesKHR* items) {
          return vk.vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR(device, count, items);
        },
        {.sType = VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR});
  }

  families = enumerate<VkQueueFamilyProperties>([&](uint32_t* count, VkQueueFamilyProperties* items) {
    vk.vkGetPhysicalDeviceQueueFamilyProperties(device, count, items);
    return VK_SUCCESS;
  });
  const auto family =
      std::ranges::find_if(families, [](const auto& f) { return (f.queueFlags & VK_QUEUE_COMPUTE_BIT) != 0; });
  if (family != families.end()) queue_family = static_cast<uint32_t>(family - families.begin());
}

std::optional<uint32_t> compute_only_family(std::span<const VkQueueFamilyProperties> families) {
  const auto found = std::ranges::find_if(families, [](const VkQueueFamilyProperties& family) {
    return (family.queueFlags & (VK_QUEUE_COMPUTE_BIT | VK_QUEUE_GRAPHICS_BIT)) == VK_QUEUE_COMPUTE_BIT &&
           family.timestampValidBits != 0;
  });
  return found == families.end() ? std::nullopt : std::optional(static_cast<uint32_t>(found - families.begin()));
}

std::optional<uint32_t> transfer_only_family(std::span<const VkQueueFamilyProperties> families) {
  constexpr VkQueueFlags kIgnored = VK_QUEUE_SPARSE_BINDING_BIT | VK_QUEUE_PROTECTED_BIT;
  const auto found = std::ranges::find_if(families, [](const VkQueueFamilyProperties& family) {
    return (family.queueFlags & ~kIgnored) == VK_QUEUE_TRANSFER_BIT;
  });
  return found == families.end() ? std::nullopt : std::optional(static_cast<uint32_t>(found - families.begin()));
}

bool Capabilities::can_require_subgroup_size() const {
  return features.subgroups.subgroupSizeControl &&
         (subgroups.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0;
}

bool Capabilities::has(std::string_view extension) const {
  return std::ranges::any_of(extensions, [&](const auto& offered) { return offered.extensionName == extension; });
}

}  // namespace pumice::vulkan
