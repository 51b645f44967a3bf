// What Vulkan does not tell, and has to be known from who made a GPU and its driver. No other file tests for a vendor.
#pragma once

#include "hardware/architecture.h"
#include "vulkan/query/capabilities.h"

namespace pumice::vulkan {

const Architecture& architecture_of(const Capabilities& device);

// An estimate where neither the driver nor the device's id says.
int compute_units(const Capabilities& device);

// Whether its cooperative matrices are slower than plain multiply-adds.
bool emulates_matrices(const Capabilities& device);

// The one size that all of its subgroups have, or 0 if that may vary.
uint32_t fixed_subgroup_size(const Capabilities& device);

// Whether its driver translates to another one that the GPU also has.
bool is_layered(const Capabilities& device);

// Sets the profile's quirks.
void add_quirks(const Capabilities& device, DeviceProfile& profile);

}  // namespace pumice::vulkan
