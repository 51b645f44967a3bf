// A plan as command buffers, each short enough that a slow GPU's watchdog lets it finish.
#pragma once

#include <cstdint>
#include <vector>

#include "engine/plan.h"
#include "vulkan/commands.h"

namespace pumice::runtime {

// Each part is one submission, and ends with a full barrier. Most plans need one part.
using Recording = std::vector<vulkan::CommandBuffer>;

// The buffers of a frame, whose addresses a recording holds.
struct Workspace {
  const vulkan::Buffer& arena;
  const vulkan::Buffer& counters;
  const vulkan::Buffer& fault_record;
};

// Uses the command buffers of `spare` again. With `timestamps`, the steps run one at a time and the clock is read
// before the first and after each.
Recording record(const Plan& plan, const Workspace& workspace, const DeviceProfile& profile, vulkan::CommandPool& pool,
                 Recording spare, vulkan::Timestamps* timestamps);

}  // namespace pumice::runtime
