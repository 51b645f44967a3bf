// What the attention kernels can take on a device, for the pass that decides whether to fuse.
#pragma once

#include <cstdint>

#include "hardware/device_profile.h"

namespace pumice::kernels::attention {

// Whether fp16 attention can run on the device's matrix units.
bool suits_matrix_units(const DeviceProfile& profile);

// Whether the device can run attention with so many channels in a key and in a value.
bool takes_heads(const DeviceProfile& profile, int64_t key_size, int64_t value_size);

}  // namespace pumice::kernels::attention
