#include "vulkan/query/rounding_mode.h"

#include <algorithm>

namespace pumice::vulkan {

std::vector<uint32_t> widths_tied_to_float16(const Capabilities& device) {
  const VkShaderFloatControlsIndependence independence = device.v12.roundingModeIndependence;
  std::vector<uint32_t> widths;
  if (independence == VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE) widths.push_back(32);
  if (independence != VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL && device.v12.shaderRoundingModeRTEFloat64)
    widths.push_back(64);
  return widths;
}

bool can_round_float16_to_even(const Capabilities& device) {
  const VkPhysicalDeviceVulkan12Properties& controls = device.v12;
  const VkShaderFloatControlsIndependence independence = controls.roundingModeIndependence;
  const bool float32_follows =
      independence != VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE || controls.shaderRoundingModeRTEFloat32;
  const bool float64_follows = independence == VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL ||
                               controls.shaderRoundingModeRTEFloat64 || !device.features.v10.features.shaderFloat64;
  return controls.shaderRoundingModeRTEFloat16 && float32_follows && float64_follows;
}

std::vector<uint32_t> with_rounding_for(std::span<const uint32_t> widths, std::span<const uint32_t> spirv) {
  // An instruction's first word has its length and its opcode. This one is "OpExecutionMode entry RoundingModeRTE
  // bits".
  constexpr size_t kHeaderWords = 5;
  constexpr uint32_t kExecutionModeWithOneOperand = 4 << 16 | 16;
  constexpr uint32_t kRoundingModeRte = 4462;

  std::vector<uint32_t> result(spirv.begin(), spirv.end());
  for (size_t at = kHeaderWords; at + 4 <= spirv.size(); at += std::max(spirv[at] >> 16, 1U)) {
    if (spirv[at] != kExecutionModeWithOneOperand || spirv[at + 2] != kRoundingModeRte) continue;
    for (const uint32_t bits : widths)
      result.insert(result.begin() + static_cast<ptrdiff_t>(at), {spirv[at], spirv[at + 1], kRoundingModeRte, bits});
    break;
  }
  return result;
}

}  // namespace pumice::vulkan
