// The features and extensions of a VkDevice: those that Pumice asks for, and those that an application has enabled.
#pragma once

#include <vector>

#include "hardware/device_profile.h"
#include "vulkan/query/capabilities.h"

namespace pumice::vulkan {

// The features and extensions to enable for a profile. They are few beyond what it lists, so that the validation layer
// reports a kernel that uses a feature which the profile lacks.
struct Requirements {
  Requirements(const Capabilities& device, const DeviceProfile& profile);
  Requirements(const Requirements&) = delete;  // The features point at each other.
  Requirements& operator=(const Requirements&) = delete;

  Features features;  // Chained from `v10`.
  std::vector<const char*> extensions;
};

// Whether pipelines are asked for their statistics.
bool reports_spills(const Capabilities& device, const DeviceProfile& profile);

// The features that `info` enables, of those that matter to Pumice, whichever structures it names them in. The result's
// pNext pointers are not set.
Features features_enabled_by(const VkDeviceCreateInfo& info);

}  // namespace pumice::vulkan
