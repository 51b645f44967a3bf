// A DeviceProfile as JSON, so that the compiler can run for a GPU that is not there. tools/devices has some.
#pragma once

#include <string>
#include <string_view>

#include "hardware/device_profile.h"

namespace pumice {

// An object with the profile's fields by their names in C++. The architecture is given by its name.
std::string to_json(const DeviceProfile& profile);

// A field that is left out has the least value that Pumice accepts. A field named "note" is for people, and is ignored.
// Rejects any other unknown field, and a value that no device can have.
DeviceProfile profile_from_json(std::string_view text);

}  // namespace pumice
