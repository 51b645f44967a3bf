#include "vulkan/query/features.h"

#include "hardware/architecture.h"

namespace pumice::vulkan {
namespace {

template <typename Structure>
const Structure* find_in(const VkDeviceCreateInfo& info, VkStructureType type) {
  for (const auto* link = static_cast<const VkBaseInStructure*>(info.pNext); link != nullptr; link = link->pNext) {
    if (link->sType == type) return reinterpret_cast<const Structure*>(link);
  }
  return nullptr;
}

}  // namespace

bool reports_spills(const Capabilities& device, const DeviceProfile& profile) {
  return device.features.statistics.pipelineExecutableInfo && !profile.architecture->is_measured;
}

Requirements::Requirements(const Capabilities& device, const DeviceProfile& profile) {
  const Features& offered = device.features;
  chain(features.v10, features.v11);
  chain(features.v10, features.v12);

  features.v10.features.shaderInt64 = VK_TRUE;
  features.v10.features.shaderInt16 = offered.v10.features.shaderInt16;
  features.v10.features.shaderFloat64 = profile.float64;
  features.v11.storageBuffer16BitAccess = profile.storage16;
  features.v12.bufferDeviceAddress = VK_TRUE;
  features.v12.storageBuffer8BitAccess = profile.storage8;
  features.v12.shaderFloat16 = profile.float16_arithmetic;
  features.v12.shaderInt8 = offered.v12.shaderInt8;
  features.v12.vulkanMemoryModel = offered.v12.vulkanMemoryModel;
  features.v12.vulkanMemoryModelDeviceScope = offered.v12.vulkanMemoryModelDeviceScope;

  if (profile.subgroup_size != 0) {
    extensions.push_back(VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME);
    chain(features.v10, features.subgroups);
    features.subgroups.subgroupSizeControl = offered.subgroups.subgroupSizeControl;
    features.subgroups.computeFullSubgroups = VK_TRUE;
  }
  if (profile.matrix) {
    extensions.push_back(VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME);
    chain(features.v10, features.matrix);
    features.matrix.cooperativeMatrix = VK_TRUE;
  }
  if (profile.fast_bfloat16 && !profile.emulates_mma) {
    extensions.push_back(VK_KHR_SHADER_BFLOAT16_EXTENSION_NAME);
    chain(features.v10, features.bfloat16);
    features.bfloat16.shaderBFloat16Type = VK_TRUE;
    features.bfloat16.shaderBFloat16CooperativeMatrix = VK_TRUE;
  }
  if (profile.int8_dot_product) {
    extensions.push_back(VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME);
    chain(features.v10, features.dots);
    features.dots.shaderIntegerDotProduct = VK_TRUE;
  }
  if (profile.float16_dot_product) {
    extensions.push_back(MixedDotProductFeatures::kExtension);
    chain(features.v10, features.mixed_dots);
    features.mixed_dots.float16_into_float32 = VK_TRUE;
  }
  if (reports_spills(device, profile)) {
    extensions.push_back(VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME);
    chain(features.v10, features.statistics);
    features.statistics.pipelineExecutableInfo = VK_TRUE;
  }
  constexpr const char* kPortabilitySubset = "VK_KHR_portability_subset";  // Must be enabled wherever it is offered.
  if (device.has(kPortabilitySubset)) extensions.push_back(kPortabilitySubset);
}

Features features_enabled_by(const VkDeviceCreateInfo& info) {
  Features features;
  auto& [v10, v11, v12, subgroups, matrix, dots, bfloat16, statistics, mixed_dots] = features;
  const auto read = [&]<typename Structure>(Structure& structure) {
    if (const auto* given = find_in<Structure>(info, structure.sType)) structure = *given;
    structure.pNext = nullptr;
  };
  read(v10);
  read(v11);
  read(v12);
  read(subgroups);
  read(matrix);
  read(dots);
  read(bfloat16);
  read(statistics);
  read(mixed_dots);
  if (info.pEnabledFeatures != nullptr) v10.features = *info.pEnabledFeatures;

  // A feature that began in an extension may also be named in that extension's structure, or in a later version's.
#define PUMICE_ALSO_IN(Structure, TYPE, home, feature)                                                                 \
  if (const auto* given =                                                                                              \
          find_in<VkPhysicalDevice##Structure##Features>(info, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##TYPE##_FEATURES)) { \
    (home).feature |= given->feature;                                                                                  \
  }
  PUMICE_ALSO_IN(16BitStorage, 16BIT_STORAGE, v11, storageBuffer16BitAccess)
  PUMICE_ALSO_IN(8BitStorage, 8BIT_STORAGE, v12, storageBuffer8BitAccess)
  PUMICE_ALSO_IN(BufferDeviceAddress, BUFFER_DEVICE_ADDRESS, v12, bufferDeviceAddress)
  PUMICE_ALSO_IN(ShaderFloat16Int8, SHADER_FLOAT16_INT8, v12, shaderFloat16)
  PUMICE_ALSO_IN(VulkanMemoryModel, VULKAN_MEMORY_MODEL, v12, vulkanMemoryModel)
  PUMICE_ALSO_IN(VulkanMemoryModel, VULKAN_MEMORY_MODEL, v12, vulkanMemoryModelDeviceScope)
  PUMICE_ALSO_IN(Vulkan13, VULKAN_1_3, subgroups, subgroupSizeControl)
  PUMICE_ALSO_IN(Vulkan13, VULKAN_1_3, subgroups, computeFullSubgroups)
  PUMICE_ALSO_IN(Vulkan13, VULKAN_1_3, dots, shaderIntegerDotProduct)
#undef PUMICE_ALSO_IN
  return features;
}

}  // namespace pumice::vulkan
