#include "vulkan/adapter.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <exception>
#include <optional>
#include <sstream>
#include <tuple>

#include "base/error.h"
#include "base/platform.h"
#include "vulkan/capabilities.h"
#include "vulkan/profile.h"

namespace pumice::vulkan {
namespace {

struct Restriction {
  std::string_view name;
  void (*apply)(DeviceProfile&);
};

void apply_minimum_limits(DeviceProfile& profile) {
  const DeviceProfile least;
  profile.max_threads = least.max_threads;
  profile.shared_bytes = least.shared_bytes;
  profile.push_constant_bytes = least.push_constant_bytes;
  profile.max_groups = least.max_groups;
  profile.max_buffer_bytes = least.max_buffer_bytes;
}

void emulate_quads(DeviceProfile& profile) {
  profile.fragment_layout = FragmentLayout::kEmulatedQuads;
  profile.fast_bfloat16 = true;
}

constexpr auto kRestrictions = std::to_array<Restriction>({
    {"no_matrix", [](DeviceProfile& p) { p.matrix.reset(); }},
    {"no_quads", [](DeviceProfile& p) { p.fragment_layout = FragmentLayout::kOpaque; }},
    {"emulated_quads", emulate_quads},
    {"no_bfloat16", [](DeviceProfile& p) { p.fast_bfloat16 = false; }},
    {"no_subgroups", [](DeviceProfile& p) { p.subgroup_size = 0; }},
    {"no_float16", [](DeviceProfile& p) { p.float16 = false; }},
    {"no_float64", [](DeviceProfile& p) { p.float64 = false; }},
    {"no_storage8", [](DeviceProfile& p) { p.storage8 = false; }},
    {"no_storage16", [](DeviceProfile& p) { p.storage16 = false; }},
    {"no_byte_dots", [](DeviceProfile& p) { p.byte_dots = false; }},
    {"no_float_controls", [](DeviceProfile& p) { p.preserves_nan = p.rounds_half_to_even = false; }},
    {"minimum_limits", apply_minimum_limits},
    {"few_units", [](DeviceProfile& p) { p.compute_units = 2; }},
    {"many_units", [](DeviceProfile& p) { p.compute_units = 128; }},
    {"short_submissions", [](DeviceProfile& p) { p.max_submission_work = 1 << 16; }},
});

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

Adapter adapter_of(const Capabilities& device) {
  Adapter adapter{
      .profile = narrowed(profile_of(device), platform::environment_variable("PUMICE_NARROW_PROFILE").value_or("")),
      .kind = kind_of(device.v10.deviceType),
      .vendor_id = device.v10.vendorID,
      .device_id = device.v10.deviceID,
      .driver = fmt::format("{} {}", device.v12.driverName, device.v12.driverInfo),
      .uuid = std::to_array(device.v11.deviceUUID),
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

// A GPU shows up once for each driver that is installed for it.
bool same_gpu(const Adapter& a, const Adapter& b) {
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
    Adapter adapter = adapter_of(device);
    if (std::ranges::none_of(found, [&](const Adapter& other) { return same_gpu(adapter, other); })) {
      found.push_back(std::move(adapter));
    }
  }
  if (found.empty()) fail(Fault::kDevice, "Vulkan found no usable GPU.{} {}", objections, kHowToGetDriver);
  std::ranges::stable_sort(found, likely_faster);
  return found;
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

Adapter usable_adapter(const Capabilities& device) {
  if (const auto objection = objection_to(device))
    fail(Fault::kUnsupported, "{} {}", device.v10.deviceName, *objection);
  return adapter_of(device);
}

const std::vector<Adapter>& adapters() { return survey().adapters; }

std::string why_no_adapter() { return survey().why_none; }

DeviceProfile narrowed(DeviceProfile profile, std::string_view restrictions) {
  std::istringstream list{std::string(restrictions)};
  for (std::string name; std::getline(list, name, ',');) {
    const auto restriction = std::ranges::find(kRestrictions, name, &Restriction::name);
    if (restriction == kRestrictions.end()) {
      std::vector<std::string_view> valid;
      std::ranges::transform(kRestrictions, std::back_inserter(valid), &Restriction::name);
      reject("PUMICE_NARROW_PROFILE has no '{}'; it takes {}", name, fmt::join(valid, ", "));
    }
    restriction->apply(profile);
  }

  // What builds on a capability goes with it.
  profile.float16 = profile.float16 && profile.storage16;
  profile.rounds_half_to_even = profile.rounds_half_to_even && profile.float16;
  if (!profile.float16 || profile.subgroup_size == 0) profile.matrix.reset();
  if (!profile.matrix) {
    profile.word_matrix.reset();
    profile.fast_bfloat16 = false;
    profile.fragment_layout = FragmentLayout::kOpaque;
  }
  return profile;
}

}  // namespace pumice::vulkan
