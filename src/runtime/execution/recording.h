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

// A plan with its memory. A recording holds the addresses of that.
struct PlacedPlan {
  const program::Plan& plan;
  const Resources& resources;
  vulkan::Region arena;
  vulkan::Region counters;
  vulkan::Region fault_record;
};

// The address of each of a program's bindings in one run.
using AddressTable = std::span<const uint64_t>;

int64_t range_flag_bytes(const program::Plan& plan);

// Writes the table of addresses at the start of the arena, and clears the range flags after it.
void record_header(vulkan::CommandBuffer& commands, const PlacedPlan& placed, AddressTable table);

// Records the dispatches, however much work they are, with no barrier after the last.
void record_whole(vulkan::CommandBuffer& commands, const PlacedPlan& placed, const DeviceProfile& profile);

// Takes what a finished run has reported. Throws DoesNotFitHalf if a range check has failed, and rejects a bad index.
void throw_if_failed(const program::Plan& plan, const Resources& resources, const std::byte* range_flags,
                     const std::byte* fault_record);

// Several plans go level by level side by side, and share their barriers. It uses the command buffers of `spare` again.
// With `timestamps`, the dispatches run one at a time, and the GPU's clock is read before the first and after each.
Recording record(std::span<const PlacedPlan> plans, const DeviceProfile& profile, vulkan::CommandPool& pool,
                 Recording spare, vulkan::Timestamps* timestamps);

}  // namespace pumice::runtime
