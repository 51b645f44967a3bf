// A plan as command buffers, each short enough that a slow GPU's watchdog lets it finish.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "program/plan.h"
#include "runtime/shaders/shader_table.h"
#include "vulkan/commands.h"

namespace pumice::runtime {

// Each part is one submission, and ends with a full barrier. Most plans need one part.
using Recording = std::vector<vulkan::CommandBuffer>;

// What the numbers of a plan's shaders and weights stand for on the device.
struct Resources {
  const ShaderTable& shaders;
  std::span<const uint64_t> weights;  // Their addresses.
};

// A plan with the buffers of a frame. A recording holds their addresses.
struct PlacedPlan {
  const program::Plan& plan;
  const Resources& resources;
  const vulkan::Buffer& arena;
  const vulkan::Buffer& counters;
  const vulkan::Buffer& fault_record;
};

// Several plans go level by level side by side, and share their barriers. It uses the command buffers of `spare` again.
// With `timestamps`, the dispatches run one at a time, and the GPU's clock is read before the first and after each.
Recording record(std::span<const PlacedPlan> plans, const DeviceProfile& profile, vulkan::CommandPool& pool,
                 Recording spare, vulkan::Timestamps* timestamps);

}  // namespace pumice::runtime
