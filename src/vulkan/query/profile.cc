#include "vulkan/query/profile.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <utility>

#include "hardware/architecture.h"
#include "vulkan/query/identify.h"
#include "vulkan/query/rounding_mode.h"

namespace pumice::vulkan {
namespace {

// Drivers say "no limit" with all bits set.
template <typename Signed>
Signed saturated(uint64_t limit) {
  return static_cast<Signed>(std::min<uint64_t>(limit, std::numeric_limits<Signed>::max()));
}

void add_subgroups(const Capabilities& device, DeviceProfile& profile) {
  constexpr VkSubgroupFeatureFlags kOperations = VK_SUBGROUP_FEATURE_BASIC_BIT | VK_SUBGROUP_FEATURE_SHUFFLE_BIT;
  if (!device.features.subgroups.computeFullSubgroups ||
      (device.v11.subgroupSupportedOperations & kOperations) != kOperations ||
      (device.v11.subgroupSupportedStages & VK_SHADER_STAGE_COMPUTE_BIT) == 0) {
    return;
  }
  // A driver with only one size may let no pipeline require it.
  if (const auto size = static_cast<int>(fixed_subgroup_size(device)); size >= kLeastSubgroupSize)
    profile.subgroup_size = size;
  if (profile.subgroup_size != 0 || !device.can_require_subgroup_size() ||
      std::cmp_less(device.subgroups.maxSubgroupSize, kLeastSubgroupSize))
    return;
  profile.min_subgroup_size = std::max(static_cast<int>(device.subgroups.minSubgroupSize), kLeastSubgroupSize);
  profile.max_subgroup_size = static_cast<int>(device.subgroups.maxSubgroupSize);
  profile.subgroup_size =
      std::clamp(profile.architecture->subgroup_size, profile.min_subgroup_size, profile.max_subgroup_size);
}

bool has_matrix_units(const Capabilities& device) {
  return device.features.v12.vulkanMemoryModel && device.features.v12.vulkanMemoryModelDeviceScope &&
         !emulates_matrices(device);
}

// The kernels are tuned for 16 x 16 sums of 16 elements, or of 32 bytes. Failing that, the largest.
std::optional<MatrixShape> matrix_shape(const Capabilities& device, VkComponentTypeKHR operands,
                                        VkComponentTypeKHR sums, int tuned_k) {
  const auto merit = [&](MatrixShape s) {
    return std::pair(s.m == 16 && s.n == 16 && s.k == tuned_k, s.m * s.n * s.k);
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

bool is_16_cubed(const std::optional<MatrixShape>& shape) { return shape == MatrixShape{16, 16, 16}; }

bool has_bfloat16_matrices(const Capabilities& device) {
  const Features& features = device.features;
  return features.v10.features.shaderInt16 && features.bfloat16.shaderBFloat16Type &&
         features.bfloat16.shaderBFloat16CooperativeMatrix &&
         is_16_cubed(matrix_shape(device, VK_COMPONENT_TYPE_BFLOAT16_KHR, VK_COMPONENT_TYPE_FLOAT32_KHR, 16));
}

int64_t max_buffer_bytes(const Capabilities& device) {
  const auto maintenance = device.properties<VkPhysicalDeviceMaintenance4Properties>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES, VK_KHR_MAINTENANCE_4_EXTENSION_NAME);
  uint64_t bytes = device.v11.maxMemoryAllocationSize;
  if (maintenance.maxBufferSize > 0) bytes = std::min(bytes, maintenance.maxBufferSize);
  return saturated<int64_t>(bytes);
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
  profile.float16 = profile.storage16;
  profile.float16_arithmetic = profile.float16 && features.v12.shaderFloat16;
  profile.float16_dot_product = profile.float16_arithmetic && features.mixed_dots.float16_into_float32;
  profile.float64 = features.v10.features.shaderFloat64;
  profile.int8_dot_product = features.dots.shaderIntegerDotProduct;
  profile.preserves_nan = device.v12.shaderSignedZeroInfNanPreserveFloat32;
  profile.rounds_half_to_even = profile.float16 && can_round_float16_to_even(device);
  add_quirks(device, profile);

  add_subgroups(device, profile);
  if (profile.subgroup_size != 0 && profile.float16_arithmetic && has_matrix_units(device))
    profile.matrix = matrix_shape(device, VK_COMPONENT_TYPE_FLOAT16_KHR, VK_COMPONENT_TYPE_FLOAT32_KHR, 16);
  if (profile.matrix) profile.int8_matrix = int8_matrix_shape(device);
  // The probe numbers a matrix's elements, and a bfloat16 counts only up to 256.
  profile.awaits_probe = profile.matrix && std::max({profile.matrix->m, profile.matrix->n, profile.matrix->k}) <= 16;
  profile.fast_bfloat16 =
      is_16_cubed(profile.matrix) && profile.architecture->has_fast_matrix_units && has_bfloat16_matrices(device);

  uint64_t threads = std::min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]);
  if (profile.subgroup_size != 0 && device.can_require_subgroup_size()) {
    threads =
        std::min(threads, uint64_t{device.subgroups.maxComputeWorkgroupSubgroups} * profile.subgroup_sizes().front());
  }
  profile.max_threads = saturated<int>(threads);
  profile.unified_memory = device.v10.deviceType == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
  profile.transfer_queue = transfer_only_family(device.families).has_value();
  profile.compute_units = compute_units(device);
  profile.shared_bytes = saturated<int>(limits.maxComputeSharedMemorySize);
  // Some drivers offer kilobytes, which they spill to memory.
  profile.push_constant_bytes = static_cast<int>(std::min(limits.maxPushConstantsSize, 256U));
  profile.max_groups = std::ranges::min(limits.maxComputeWorkGroupCount);
  profile.max_buffer_bytes = max_buffer_bytes(device);
  profile.max_submission_work = profile.compute_units * profile.architecture->unit.submission_work;
  return profile;
}

}  // namespace pumice::vulkan
