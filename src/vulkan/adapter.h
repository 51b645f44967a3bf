// The GPUs of this machine that Pumice can use.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hardware/device_profile.h"

struct VkPhysicalDevice_T;

namespace pumice::vulkan {

struct Capabilities;

struct Adapter {
  enum class Kind : uint8_t { kDiscrete, kIntegrated, kOther, kSoftware };  // Fastest first.

  DeviceProfile profile;  // A Device enables only the features that this lists, so tests may take some away.
  Kind kind = Kind::kOther;
  uint32_t vendor_id = 0;
  uint32_t device_id = 0;
  std::string driver;        // Its name and version, for people.
  int64_t memory_bytes = 0;  // Of the largest heap on the device.
  std::string pci_bus_id;    // As in "0000:01:00.0"; empty where the driver does not say.
  std::array<uint8_t, 16> uuid{};
  std::optional<std::array<uint8_t, 8>> luid;  // Windows' id of the GPU, which is the same through any driver.
  bool is_layered = false;                     // Its driver translates to Direct3D, as Mesa's dozen does.
  std::string cache_key;                       // Differs between any two drivers that cannot share compiled pipelines.
  VkPhysicalDevice_T* physical_device = nullptr;
};

// "discrete", "integrated", "other" or "software".
std::string_view to_string(Adapter::Kind kind);

// The usable GPUs, fastest first. They are enumerated once. This never throws: with no Vulkan loader or no GPU the list
// is empty. A software driver is listed only under PUMICE_ALLOW_SOFTWARE=1.
const std::vector<Adapter>& adapters();

// A GPU shows up once for each driver that is installed for it. This keeps its first native one, and sorts the rest.
std::vector<Adapter> distinct_and_fastest_first(std::vector<Adapter> all);

// Describes `device`, or rejects it if Pumice cannot use it.
Adapter usable_adapter(const Capabilities& device);

// If there is no adapter, tells the user what is missing and how to get it. Otherwise empty.
std::string why_no_adapter();

}  // namespace pumice::vulkan
