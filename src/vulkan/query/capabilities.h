// What a driver says about a physical device, as Vulkan's own structures.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "vulkan/api.h"

namespace pumice::vulkan {

// VkPhysicalDeviceShaderMixedFloatDotProductFeaturesVALVE, which is newer than the Vulkan headers that Pumice builds
// with.
struct MixedDotProductFeatures {
  static constexpr const char* kExtension = "VK_VALVE_shader_mixed_float_dot_product";

  VkStructureType sType =
      static_cast<VkStructureType>(1000673000);  // NOLINT(clang-analyzer-optin.core.EnumCastOutOfRange)
  void* pNext = nullptr;
  VkBool32 float16_into_float32 = VK_FALSE;
  VkBool32 float16_into_float16 = VK_FALSE;
  VkBool32 bfloat16 = VK_FALSE;
  VkBool32 float8_into_float32 = VK_FALSE;
};

// Vulkan uses the same structures to report a device's features and to enable them.
struct Features {
  VkPhysicalDeviceFeatures2 v10{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  VkPhysicalDeviceVulkan11Features v11{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES};
  VkPhysicalDeviceVulkan12Features v12{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDeviceSubgroupSizeControlFeatures subgroups{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES};
  VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrix{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR};
  VkPhysicalDeviceShaderIntegerDotProductFeatures dots{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES};
  VkPhysicalDeviceShaderBfloat16FeaturesKHR bfloat16{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_BFLOAT16_FEATURES_KHR};
  VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR statistics{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR};
  MixedDotProductFeatures mixed_dots;
};

// For a device older than Vulkan 1.2, only `v10` is filled in. The structure of an extension that the device lacks
// stays zero.
struct Capabilities {
  Capabilities(const Instance& instance, VkPhysicalDevice device);

  bool has(std::string_view extension) const;
  bool can_require_subgroup_size() const;

  // Queries one structure of properties. It stays zero if it belongs to an `extension` that the device lacks.
  template <typename Properties>
  Properties properties(VkStructureType type, const char* extension = nullptr) const {
    Properties result{.sType = type};
    if (extension != nullptr && !has(extension)) return result;
    VkPhysicalDeviceProperties2 head{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, .pNext = &result};
    vk.vkGetPhysicalDeviceProperties2(physical_device, &head);
    return result;
  }

  Instance vk;
  VkPhysicalDevice physical_device;
  std::vector<VkExtensionProperties> extensions;
  VkPhysicalDeviceProperties v10{};
  VkPhysicalDeviceVulkan11Properties v11{};
  VkPhysicalDeviceVulkan12Properties v12{};
  VkPhysicalDeviceSubgroupSizeControlProperties subgroups{};
  VkPhysicalDeviceMemoryProperties memory{};
  Features features;
  std::vector<VkCooperativeMatrixPropertiesKHR> matrices;
  std::vector<VkQueueFamilyProperties> families;
  std::optional<uint32_t> queue_family;  // The first family that has compute queues.
};

// The first family of queues that computes and does not draw. It must have a clock too, for the profiler.
std::optional<uint32_t> compute_only_family(std::span<const VkQueueFamilyProperties> families);

// The first family of queues that only copies, which is how drivers offer a DMA engine.
std::optional<uint32_t> transfer_only_family(std::span<const VkQueueFamilyProperties> families);

}  // namespace pumice::vulkan
