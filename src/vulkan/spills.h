// Register spills, as VK_KHR_pipeline_executable_properties reports them. Each driver names its statistics its own way.
#pragma once

#include <cstdint>
#include <span>

#include "vulkan/api.h"

namespace pumice::vulkan {

// How much a shader spills to memory, in the driver's own unit. 0 if it does not, or the driver does not say.
int64_t spills_in(std::span<const VkPipelineExecutableStatisticKHR> statistics);

}  // namespace pumice::vulkan
