// Asks a device how its matrix fragments are spread over threads, which Vulkan does not say.
#pragma once

#include "vulkan/device.h"

namespace pumice::vulkan {

// The device's profile, with its fragment layout settled.
DeviceProfile probed_profile(Device& device);

}  // namespace pumice::vulkan
