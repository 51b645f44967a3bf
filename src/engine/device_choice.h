// Which adapter the options device_id, performance_preference and device_filter ask for.
#pragma once

#include <cstddef>
#include <span>

#include "base/platform.h"
#include "engine/provider_options.h"
#include "vulkan/adapter.h"

namespace pumice::engine {

// An index into `adapters`, which are fastest first. An id overrides the rest of the request. No match is an error.
size_t choose_device(const DeviceRequest& request, std::span<const vulkan::Adapter> adapters);

// An index into `adapters`, for the GPU that DirectML's device_id names on Windows: the one at that position in `dxgi`.
size_t find_dxgi_adapter(size_t position, std::span<const platform::DxgiAdapter> dxgi,
                         std::span<const vulkan::Adapter> adapters);

// ORT picks a device before the plugin sees any option. This rejects a request that disagrees with its pick.
void check_pick(size_t picked, const DeviceRequest& request, std::span<const vulkan::Adapter> adapters);

// Rejects options that the device cannot honour.
void check_capabilities(const Options& options, const DeviceProfile& profile);

}  // namespace pumice::engine
