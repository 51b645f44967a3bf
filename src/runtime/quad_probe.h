// Asks a device how its matrix fragments are spread over threads, which Vulkan does not say.
#pragma once

#include "vulkan/device.h"

namespace pumice::runtime {

// The device's profile, with its fragment layout settled.
DeviceProfile probed_profile(vulkan::Device& device);

}  // namespace pumice::runtime
