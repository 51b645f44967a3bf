// What the attention kernels can take on a device, for the pass that decides whether to fuse.
#pragma once

#include <cstdint>

#include "hardware/device_profile.h"

namespace pumice::kernels::attention {

// Whether fp16 attention can run on the device's matrix units.
bool suits_matrix_units(const DeviceProfile& profile);

// The most channels that a key or a value may have. 0 if the device cannot run attention at all.
int64_t largest_head(const DeviceProfile& profile, bool on_matrix_units);

}  // namespace pumice::kernels::attention
