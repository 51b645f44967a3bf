// Takes capabilities away from a device, so that one machine can test the paths of others.
#pragma once

#include <string_view>

#include "hardware/device_profile.h"

namespace pumice {

// `restrictions` is a comma list, as in PUMICE_NARROW_PROFILE. docs/debugging.md has the names.
DeviceProfile restricted(DeviceProfile profile, std::string_view restrictions);

}  // namespace pumice
