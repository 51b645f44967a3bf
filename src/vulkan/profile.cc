#include "vulkan/profile.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <utility>

#include "base/platform.h"
#include "hardware/architecture.h"

namespace pumice::vulkan {
namespace {

constexpr uint32_t kIntel = 0x8086;

// Drivers say "no limit" with all bits set.
template <typename Signed>
Signed saturated(uint64_t limit) {
  return static_cast<Signed>(std::min<uint64_t>(limit, std::numeric_limits<Signed>::max()));
}

int subgroup_size(const Capabilities& device, uint32_t wanted) {
  constexpr VkSubgroupFeatureFlags kOperations = VK_SUBGROUP_FEATURE_BASIC_BIT | VK_SUBGROUP_FEATURE_SHUFFLE_BIT;
  const VkShaderStageFlags stages = device.v11.subgroupSupportedStages & device.subgroups.requiredSubgroupSizeStages;
  const bool usable = device.features.subgroups.subgroupSizeControl && device.features.subgroups.computeFullSubgroups &&
                      (device.v11.subgroupSupportedOperations & kOperations) == kOperations &&
                      (stages & VK_SHADER_STAGE_COMPUTE_BIT) != 0;
  if (!usable) return 0;
  return static_cast<int>(std::clamp(wanted, device.subgroups.minSubgroupSize, device.subgroups.maxSubgroupSize));
}

// Where the matrix instructions are slower than plain multiply-adds. Lavapipe is left out: it is there to test them.
bool emulates_matrices(const Capabilities& device) {
  // Before Xe2, which raised the least subgroup size to 16.
  if (device.v10.vendorID == kIntel) return device.subgroups.minSubgroupSize < 16;

  // AMD's own drivers offer matrices on every GPU, but the units came with RDNA3, as did this dot product.
  if (device.v12.driverID == VK_DRIVER_ID_AMD_PROPRIETARY || device.v12.driverID == VK_DRIVER_ID_AMD_OPEN_SOURCE) {
    const auto dot = device.properties<VkPhysicalDeviceShaderIntegerDotProductProperties>(
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES,
        VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME);
    return !dot.integerDotProduct4x8BitPackedMixedSignednessAccelerated;
  }
  return false;
}

bool has_matrix_units(const Capabilities& device) {
  return device.features.v12.vulkanMemoryModel && device.features.v12.vulkanMemoryModelDeviceScope &&
         !emulates_matrices(device);
}

// The kernels are tuned for 16 x 16 sums of 16 elements, or of 32 bytes. Failing that, the largest.
std::optional<MatrixShape> matrix_shape(const Capabilities& device, VkComponentTypeKHR operands,
                                        VkComponentTypeKHR sums, int tuned_depth) {
  const auto merit = [&](MatrixShape s) {
    return std::pair(s.m == 16 && s.n == 16 && s.k == tuned_depth, s.m * s.n * s.k);
  };
  std::optional<MatrixShape> best;
  for (const VkCooperativeMatrixPropertiesKHR& m : device.matrices) {
    const bool usable = m.scope == VK_SCOPE_SUBGROUP_KHR && m.AType == operands && m.BType == operands &&
                        m.CType == sums && m.ResultType == sums && !m.saturatingAccumulation &&
                        (m.MSize | m.NSize | m.KSize) % 8 == 0;
    const MatrixShape shape{static_cast<int>(m.MSize), static_cast<int>(m.NSize), static_cast<int>(m.KSize)};
    if (usable && (!best || merit(shape) > merit(*best))) best = shape;
  }
  return best;
}

std::optional<MatrixShape> int8_matrix_shape(const Capabilities& device) {
  auto shape = matrix_shape(device, VK_COMPONENT_TYPE_SINT8_KHR, VK_COMPONENT_TYPE_SINT32_KHR, 32);
  if (!shape || !device.features.v12.shaderInt8) return std::nullopt;
  shape->k /= 4;
  return shape;
}

VkPhysicalDeviceShaderSMBuiltinsPropertiesNV multiprocessors(const Capabilities& device) {
  return device.properties<VkPhysicalDeviceShaderSMBuiltinsPropertiesNV>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV, VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME);
}

bool is_16_cubed(const std::optional<MatrixShape>& shape) { return shape == MatrixShape{16, 16, 16}; }

// NVIDIA's chips whose multiprocessors hold 64 warps, and that have matrix units, are the data-centre ones.
const Architecture& architecture_of(const Capabilities& device) {
  const bool is_data_centre = multiprocessors(device).shaderWarpsPerSM >= 64 && !device.matrices.empty();
  return is_data_centre ? hopper_architecture() : generic_architecture();
}

bool has_bfloat16_matrices(const Capabilities& device) {
  const Features& features = device.features;
  return features.v10.features.shaderInt16 && features.bfloat16.shaderBFloat16Type &&
         features.bfloat16.shaderBFloat16CooperativeMatrix &&
         is_16_cubed(matrix_shape(device, VK_COMPONENT_TYPE_BFLOAT16_KHR, VK_COMPONENT_TYPE_FLOAT32_KHR, 16));
}

int compute_units(const Capabilities& device) {
  const auto amd = device.properties<VkPhysicalDeviceShaderCoreProperties2AMD>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_2_AMD, VK_AMD_SHADER_CORE_PROPERTIES_2_EXTENSION_NAME);
  const auto arm = device.properties<VkPhysicalDeviceShaderCoreBuiltinsPropertiesARM>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_BUILTINS_PROPERTIES_ARM,
      VK_ARM_SHADER_CORE_BUILTINS_EXTENSION_NAME);
  const uint32_t stated =
      std::max({multiprocessors(device).shaderSMCount, amd.activeComputeUnitCount, arm.shaderCoreCount});
  if (stated > 0) return static_cast<int>(stated);

  switch (device.v10.deviceType) {
    case VK_PHYSICAL_DEVICE_TYPE_CPU: return platform::usable_cores();
    case VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU: return 32;
    default: return 8;
  }
}

int64_t max_buffer_bytes(const Capabilities& device) {
  const auto maintenance = device.properties<VkPhysicalDeviceMaintenance4Properties>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES, VK_KHR_MAINTENANCE_4_EXTENSION_NAME);
  uint64_t bytes = device.v11.maxMemoryAllocationSize;
  if (maintenance.maxBufferSize > 0) bytes = std::min(bytes, maintenance.maxBufferSize);
  return saturated<int64_t>(bytes);
}

// Watchdogs fire after 2 seconds or more. A weak compute unit does about 10 GFLOPS, and one with matrix units 100,
// so this is a few tenths of a second there.
int64_t max_submission_work(const DeviceProfile& profile) {
  const int64_t for_each_unit = int64_t{1} << (profile.matrix ? 35 : 32);
  return std::max(profile.compute_units, 8) * for_each_unit;
}

}  // namespace

DeviceProfile profile_of(const Capabilities& device) {
  const Features& features = device.features;
  const VkPhysicalDeviceLimits& limits = device.v10.limits;

  DeviceProfile profile;
  profile.name = device.v10.deviceName;
  profile.architecture = &architecture_of(device);
  profile.storage8 = features.v12.storageBuffer8BitAccess;
  profile.storage16 = features.v11.storageBuffer16BitAccess;
  profile.float16 = profile.storage16 && features.v12.shaderFloat16;
  profile.float64 = features.v10.features.shaderFloat64;
  profile.int8_dot_product = features.dots.shaderIntegerDotProduct;
  profile.preserves_nan = device.v12.shaderSignedZeroInfNanPreserveFloat32;
  // Without independence, a shader could not ask this of fp16 alone.
  profile.rounds_half_to_even = profile.float16 && device.v12.shaderRoundingModeRTEFloat16 &&
                                device.v12.roundingModeIndependence == VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL;

  profile.makes_untaken_loads = device.v12.driverID == VK_DRIVER_ID_MESA_LLVMPIPE;  // Seen in Mesa 26.2.

  profile.subgroup_size = subgroup_size(device, profile.architecture->subgroup_size);
  if (profile.subgroup_size != 0 && profile.float16 && has_matrix_units(device))
    profile.matrix = matrix_shape(device, VK_COMPONENT_TYPE_FLOAT16_KHR, VK_COMPONENT_TYPE_FLOAT32_KHR, 16);
  if (profile.matrix) profile.int8_matrix = int8_matrix_shape(device);
  if (is_16_cubed(profile.matrix) && profile.subgroup_size == 32) {
    profile.fragment_layout = FragmentLayout::kWorthProbing;
    profile.fast_bfloat16 = profile.architecture->has_fast_matrix_units && has_bfloat16_matrices(device);
  }

  uint64_t threads = std::min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]);
  if (profile.subgroup_size != 0) {
    threads = std::min(threads, uint64_t{device.subgroups.maxComputeWorkgroupSubgroups} * profile.subgroup_size);
  }
  profile.max_threads = saturated<int>(threads);
  profile.compute_units = compute_units(device);
  profile.shared_bytes = saturated<int>(limits.maxComputeSharedMemorySize);
  // Some drivers offer kilobytes, which they spill to memory.
  profile.push_constant_bytes = static_cast<int>(std::min(limits.maxPushConstantsSize, 256U));
  profile.max_groups = std::ranges::min(limits.maxComputeWorkGroupCount);
  profile.max_buffer_bytes = max_buffer_bytes(device);
  profile.max_submission_work = max_submission_work(profile);
  return profile;
}

}  // namespace pumice::vulkan
