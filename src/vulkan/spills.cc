#include "vulkan/spills.h"

#include <algorithm>
#include <array>
#include <string_view>

namespace pumice::vulkan {
namespace {

// In order of preference. Scratch memory also holds arrays that are indexed at run time, which are as slow as spills.
constexpr auto kNames = std::to_array<std::string_view>({
    "Spilled VGPRs",           // RADV. Scalar registers spill to these, which costs little.
    "Spills to memory",        // NVK
    "Spills",                  // Mesa's drivers for Intel, Apple and Arm
    "Spill Count",             // Intel's, before Mesa 26
    "scratchMemUsageInBytes",  // AMD's own drivers
    "Scratch Memory Size",     // Intel's
    "Local Memory Size",       // NVIDIA's
});

}  // namespace

int64_t spills_in(std::span<const VkPipelineExecutableStatisticKHR> statistics) {
  for (const std::string_view name : kNames) {
    const auto found = std::ranges::find_if(statistics, [&](const auto& statistic) { return statistic.name == name; });
    const bool is_integer =
        found != statistics.end() && (found->format == VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_INT64_KHR ||
                                      found->format == VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_UINT64_KHR);
    // NVIDIA's driver leaves other bits in the upper half.
    if (is_integer) return static_cast<uint32_t>(found->value.u64);
  }
  return 0;
}

}  // namespace pumice::vulkan
