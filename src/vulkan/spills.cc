#include "vulkan/spills.h"

#include <algorithm>
#include <array>
#include <string_view>

namespace pumice::vulkan {
namespace {

struct Statistic {
  std::string_view name;
  uint32_t harmless = 0;
};

// Scratch memory also holds arrays that are indexed at run time. A few words of those cost less than a smaller tile.
constexpr uint32_t kHarmlessBytes = 64;

// In order of preference.
constexpr auto kStatistics = std::to_array<Statistic>({
    {"Spilled VGPRs"},                           // RADV. Scalar registers spill to these, which costs little.
    {"Spills to memory"},                        // NVK
    {"Spills"},                                  // Mesa's drivers for Intel, Apple and Arm
    {"Spill Count"},                             // Intel's, before Mesa 26
    {"scratchMemUsageInBytes", kHarmlessBytes},  // AMD's own drivers
    {"Scratch Memory Size", kHarmlessBytes},     // Intel's
    {"Local Memory Size", kHarmlessBytes},       // NVIDIA's
});

}  // namespace

int64_t spills_in(std::span<const VkPipelineExecutableStatisticKHR> statistics) {
  for (const Statistic& known : kStatistics) {
    const auto found =
        std::ranges::find_if(statistics, [&](const auto& statistic) { return statistic.name == known.name; });
    const bool is_integer =
        found != statistics.end() && (found->format == VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_INT64_KHR ||
                                      found->format == VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_UINT64_KHR);
    if (!is_integer) continue;
    const auto amount =
        static_cast<uint32_t>(found->value.u64);  // NVIDIA's driver leaves other bits in the upper half.
    return amount > known.harmless ? amount : 0;
  }
  return 0;
}

}  // namespace pumice::vulkan
