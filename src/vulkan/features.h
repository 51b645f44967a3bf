// The features and extensions of a VkDevice: those that Pumice asks for, and those that an application has enabled.
#pragma once

#include <vector>

#include "hardware/device_profile.h"
#include "vulkan/capabilities.h"

namespace pumice::vulkan {

// What the profile promises and little else, so that the validation layer catches a kernel that uses more.
struct Requirements {
  Requirements(const Capabilities& device, const DeviceProfile& profile);
  Requirements(const Requirements&) = delete;  // The features point at each other.
  Requirements& operator=(const Requirements&) = delete;

  Features features;  // Chained from `v10`.
  std::vector<const char*> extensions;
};

// Those that matter to Pumice, whichever structures `info` names them in. The result is not chained.
Features features_enabled_by(const VkDeviceCreateInfo& info);

}  // namespace pumice::vulkan
