// Rounding to the nearest even value, on devices that cannot set it for one width of float alone.
//
// AMD's GPUs have one rounding mode for fp16 and fp64 together, and Intel's one for all widths. Vulkan then wants a
// shader to ask for the same mode for each of them, but glslang keeps only one width for an execution mode.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "vulkan/query/capabilities.h"

namespace pumice::vulkan {

// The widths, in bits, that must round as fp16 does, and can.
std::vector<uint32_t> widths_tied_to_float16(const Capabilities& device);
bool can_round_float16_to_even(const Capabilities& device);

// If the shader asks that fp16 round to even, the result asks that of the other `widths` too.
std::vector<uint32_t> with_rounding_for(std::span<const uint32_t> widths, std::span<const uint32_t> spirv);

}  // namespace pumice::vulkan
