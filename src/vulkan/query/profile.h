// Reads a device's capabilities into the profile that the compiler sees.
#pragma once

#include "hardware/device_profile.h"
#include "vulkan/query/capabilities.h"

namespace pumice::vulkan {

DeviceProfile profile_of(const Capabilities& device);

}  // namespace pumice::vulkan
