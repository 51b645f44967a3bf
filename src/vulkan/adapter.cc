#include "vulkan/adapter.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <exception>
#include <optional>
#include <tuple>

#include "base/error.h"
#include "base/platform.h"
#include "hardware/restrictions.h"
#include "vulkan/glsl.h"
#include "vulkan/query/capabilities.h"
#include "vulkan/query/identify.h"
#include "vulkan/query/profile.h"

namespace pumice::vulkan {
namespace {

Adapter::Kind kind_of(VkPhysicalDeviceType type) {
  switch (type) {
    case VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU: return Adapter::Kind::kDiscrete;
    case VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU: return Adapter::Kind::kIntegrated;
    case VK_PHYSICAL_DEVICE_TYPE_CPU: return Adapter::Kind::kSoftware;
    default: return Adapter::Kind::kOther;
  }
}

// Completes a sentence that starts with the device's name.
std::optional<std::string> objection_to(const Capabilities& device) {
  if (const uint32_t version = device.v10.apiVersion; version < kApiVersion) {
    return fmt::format("has Vulkan {}.{}, and Pumice needs 1.2", VK_API_VERSION_MAJOR(version),
                       VK_API_VERSION_MINOR(version));
  }
  if (!device.features.v12.bufferDeviceAddress)
    return "lacks buffer device addresses (bufferDeviceAddress), which Pumice needs";
  if (!device.features.v10.features.shaderInt64)
    return "lacks 64-bit integers in shaders (shaderInt64), which Pumice needs";
  if (!device.queue_family) return "has no compute queue";
  if (kind_of(device.v10.deviceType) == Adapter::Kind::kSoftware &&
      platform::environment_variable("PUMICE_ALLOW_SOFTWARE") != "1") {
    return "is a software driver, slower than ORT's CPU provider; set PUMICE_ALLOW_SOFTWARE=1 to use it anyway";
  }
  return std::nullopt;
}

DeviceProfile usable_profile(const Capabilities& device) {
  DeviceProfile profile = profile_of(device);
  profile.fast_bfloat16 = profile.fast_bfloat16 && glsl_has_bfloat16();
  return restricted(profile, platform::environment_variable("PUMICE_NARROW_PROFILE").value_or(""));
}

Adapter adapter_of(const Capabilities& device) {
  Adapter adapter{
      .profile = usable_profile(device),
      .kind = kind_of(device.v10.deviceType),
      .vendor_id = device.v10.vendorID,
      .device_id = device.v10.deviceID,
      .driver = fmt::format("{} {}", device.v12.driverName, device.v12.driverInfo),
      .uuid = std::to_array(device.v11.deviceUUID),
      .luid = device.v11.deviceLUIDValid ? std::optional(std::to_array(device.v11.deviceLUID)) : std::nullopt,
      .is_layered = is_layered(device),
      .physical_device = device.physical_device,
  };
  adapter.cache_key = fmt::format("{:x} {:x} {} {:x} {:02x}", adapter.vendor_id, adapter.device_id, adapter.driver,
                                  device.v10.driverVersion, fmt::join(device.v10.pipelineCacheUUID, ""));
  for (const VkMemoryHeap& heap : device.memory.memoryHeaps) {
    if ((heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) == 0) continue;
    adapter.memory_bytes = std::max(adapter.memory_bytes, static_cast<int64_t>(heap.size));
  }
  if (device.has(VK_EXT_PCI_BUS_INFO_EXTENSION_NAME)) {
    const auto pci = device.properties<VkPhysicalDevicePCIBusInfoPropertiesEXT>(
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PCI_BUS_INFO_PROPERTIES_EXT);
    adapter.pci_bus_id =
        fmt::format("{:04x}:{:02x}:{:02x}.{:x}", pci.pciDomain, pci.pciBus, pci.pciDevice, pci.pciFunction);
  }
  return adapter;
}

bool same_gpu(const Adapter& a, const Adapter& b) {
  if (a.luid && b.luid) return a.luid == b.luid;
  return a.uuid == b.uuid && a.device_id == b.device_id && a.pci_bus_id == b.pci_bus_id && !a.pci_bus_id.empty();
}

bool likely_faster(const Adapter& a, const Adapter& b) {
  if (a.kind != b.kind) return a.kind < b.kind;
  return std::tuple(a.profile.matrix.has_value(), a.profile.compute_units, a.memory_bytes) >
         std::tuple(b.profile.matrix.has_value(), b.profile.compute_units, b.memory_bytes);
}

// Fails, with advice, if there is none.
std::vector<Adapter> find_adapters() {
  const Instance& vk = Instance::get();
  const auto physical_devices = enumerate<VkPhysicalDevice>(
      [&](uint32_t* count, VkPhysicalDevice* items) { return vk.vkEnumeratePhysicalDevices(vk.handle, count, items); });

  std::vector<Adapter> found;
  std::string objections;
  for (VkPhysicalDevice physical_device : physical_devices) {
    const Capabilities device(vk, physical_device);
    if (const auto objection = objection_to(device)) {
      objections += fmt::format(" {} {}.", device.v10.deviceName, *objection);
      continue;
    }
    found.push_back(adapter_of(device));
  }
  if (found.empty())
    fail(Fault::kDevice, "Vulkan found no usable GPU.{} {}", objections, platform::how_to_get_vulkan_driver());
  return distinct_and_fastest_first(std::move(found));
}

struct Survey {
  Survey() {
    try {
      adapters = find_adapters();
    } catch (const std::exception& error) {
      why_none = error.what();
    }
  }

  std::vector<Adapter> adapters;
  std::string why_none;
};

// Never destroyed, since ORT may ask while static objects are being torn down.
const Survey& survey() {
  static const Survey& result = *new Survey;
  return result;
}

}  // namespace

std::string_view to_string(Adapter::Kind kind) {
  constexpr std::array kNames = {"discrete", "integrated", "other", "software"};
  return kNames.at(static_cast<size_t>(kind));
}

std::vector<Adapter> distinct_and_fastest_first(std::vector<Adapter> all) {
  std::ranges::stable_sort(all, {}, &Adapter::is_layered);
  std::vector<Adapter> distinct;
  for (Adapter& adapter : all) {
    if (std::ranges::none_of(distinct, [&](const Adapter& other) { return same_gpu(adapter, other); }))
      distinct.push_back(std::move(adapter));
  }
  std::ranges::stable_sort(distinct, likely_faster);
  return distinct;
}

Adapter usable_adapter(const Capabilities& device) {
  if (const auto objection = objection_to(device))
    fail(Fault::kUnsupported, "{} {}", device.v10.deviceName, *objection);
  return adapter_of(device);
}

const std::vector<Adapter>& adapters() { return survey().adapters; }

std::string why_no_adapter() { return survey().why_none; }

}  // namespace pumice::vulkan
