#include "vulkan/query/identify.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "base/platform.h"

namespace pumice::vulkan {
namespace {

// PCI vendor ids.
constexpr uint32_t kAmd = 0x1002;
constexpr uint32_t kApple = 0x106b;
constexpr uint32_t kNvidia = 0x10de;
constexpr uint32_t kIntel = 0x8086;

// Newer than the oldest Vulkan headers that Pumice builds with.
constexpr int kHoneykrisp = 26;
constexpr int kKosmicKrisp = 28;

bool is_apple(const Capabilities& device) {
  const int driver = device.v12.driverID;
  return device.v10.vendorID == kApple || driver == kHoneykrisp || driver == kKosmicKrisp;
}

VkPhysicalDeviceShaderSMBuiltinsPropertiesNV multiprocessors(const Capabilities& device) {
  return device.properties<VkPhysicalDeviceShaderSMBuiltinsPropertiesNV>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV, VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME);
}

// Each generation is told by something that came with it.
const Architecture& amd_architecture(const Capabilities& device) {
  if (device.subgroups.minSubgroupSize != 32) return gcn_architecture();
  if (device.has("VK_EXT_shader_float8")) return rdna4_architecture();
  const auto dot = device.properties<VkPhysicalDeviceShaderIntegerDotProductProperties>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES,
      VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME);
  return dot.integerDotProduct4x8BitPackedMixedSignednessAccelerated ? rdna3_architecture() : rdna2_architecture();
}

const Architecture& intel_architecture(const Capabilities& device) {
  if (device.subgroups.minSubgroupSize >= 16) return xe2_architecture();
  const uint32_t family = device.v10.deviceID >> 8;
  return family == 0x56 || family == 0x7d ? xe_hpg_architecture() : xe_lp_architecture();
}

// Intel's drivers do not say, so these are by PCI device id, from Intel's product specifications. Where one id covers
// several products, it has the largest. 0 if the id is not here.
int xe_cores(uint32_t device_id) {
  struct Products {
    uint32_t first, last;
    int cores;
  };
  constexpr auto kProducts = std::to_array<Products>({
      {0x4680, 0x4693, 2},   // UHD 730 and 770
      {0x46d0, 0x46d4, 2},   // Alder Lake-N
      {0x5690, 0x5690, 32},  // A770M
      {0x5691, 0x5691, 24},  // A730M
      {0x5692, 0x5692, 16},  // A550M
      {0x5693, 0x5693, 8},   // A370M
      {0x5694, 0x5694, 6},   // A350M
      {0x5696, 0x5696, 16},  // A570M
      {0x5697, 0x5697, 12},  // A530M
      {0x56a0, 0x56a0, 32},  // A770
      {0x56a1, 0x56a1, 28},  // A750
      {0x56a2, 0x56a2, 24},  // A580
      {0x56a5, 0x56a5, 8},   // A380
      {0x56a6, 0x56a6, 6},   // A310
      {0x56b0, 0x56b1, 8},   // Pro A30M, A40 and A50
      {0x56b2, 0x56b3, 16},  // Pro A60
      {0x64a0, 0x64a0, 8},   // Lunar Lake
      {0x7d40, 0x7d45, 4},   // Meteor Lake-U and Arrow Lake-U
      {0x7d51, 0x7d55, 8},   // Meteor Lake-H and Arrow Lake-H
      {0x7d67, 0x7d67, 4},   // Arrow Lake-S
      {0x9a60, 0x9a70, 2},   // Tiger Lake-H
      {0xa780, 0xa78b, 2},   // Raptor Lake-S
      {0xe20b, 0xe20b, 20},  // B580
      {0xe20c, 0xe20c, 18},  // B570
      {0xe211, 0xe211, 20},  // Pro B60
      {0xe212, 0xe212, 16},  // Pro B50
  });
  const auto found =
      std::ranges::find_if(kProducts, [&](const Products& p) { return p.first <= device_id && device_id <= p.last; });
  return found == kProducts.end() ? 0 : found->cores;
}

// The fewest that a chip of that name has had.
int apple_cores(std::string_view name) {
  const auto has = [&](const char* word) { return name.find(word) != std::string_view::npos; };
  return has("Ultra") ? 48 : has("Max") ? 24 : has("Pro") ? 14 : 7;
}

}  // namespace

const Architecture& architecture_of(const Capabilities& device) {
  if (device.v10.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU) return software_architecture();
  if (is_apple(device)) return apple_architecture();
  switch (device.v10.vendorID) {
    case kAmd: return amd_architecture(device);
    case kIntel: return intel_architecture(device);
    case kNvidia: {
      // Of the chips with matrix units, only the data-centre ones hold 64 warps on a multiprocessor. Hopper's table was
      // measured with NVIDIA's own compiler.
      const bool is_data_centre = multiprocessors(device).shaderWarpsPerSM >= 64 && !device.matrices.empty();
      const bool is_own_driver = device.v12.driverID == VK_DRIVER_ID_NVIDIA_PROPRIETARY;
      return is_data_centre && is_own_driver ? hopper_architecture() : geforce_architecture();
    }
    default: return generic_architecture();
  }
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
  if (is_apple(device)) return apple_cores(device.v10.deviceName);
  if (const int cores = xe_cores(device.v10.deviceID); device.v10.vendorID == kIntel && cores > 0) return cores;
  switch (device.v10.deviceType) {
    case VK_PHYSICAL_DEVICE_TYPE_CPU: return platform::usable_cores();
    case VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU: return 24;
    default: return 6;  // As an Iris Xe has.
  }
}

// AMD's own drivers offer matrices on every GPU, and Intel's on the Arc A series. Lavapipe emulates them too, but is
// there to test them.
bool emulates_matrices(const Capabilities& device) {
  const std::array without{&gcn_architecture(), &rdna2_architecture(), &xe_lp_architecture(), &xe_hpg_architecture()};
  return std::ranges::count(without, &architecture_of(device)) != 0;
}

uint32_t fixed_subgroup_size(const Capabilities& device) {
  // MoltenVK gives a range that starts at 4, but Apple's GPUs always run compute shaders with the largest.
  const bool is_fixed = is_apple(device) || device.subgroups.minSubgroupSize == device.subgroups.maxSubgroupSize;
  return is_fixed ? device.subgroups.maxSubgroupSize : 0;
}

bool is_layered(const Capabilities& device) { return device.v12.driverID == VK_DRIVER_ID_MESA_DOZEN; }

void add_quirks(const Capabilities& device, DeviceProfile& profile) {
  const int driver = device.v12.driverID;
  profile.makes_untaken_loads = driver == VK_DRIVER_ID_MESA_LLVMPIPE;  // Seen in Mesa 26.2.
  profile.drops_barrier_scope = driver == VK_DRIVER_ID_MOLTENVK || driver == kKosmicKrisp;
}

}  // namespace pumice::vulkan
