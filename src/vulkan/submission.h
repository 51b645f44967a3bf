// All that it takes to record, submit and wait for one command buffer at a time.
#pragma once

#include <array>

#include "vulkan/commands.h"
#include "vulkan/device.h"

namespace pumice::vulkan {

// Its destruction waits for the GPU, so declare it after the buffers that its commands use.
struct Submission {
  explicit Submission(Device& target, QueueKind queue = QueueKind::kCompute)
      : device(target), pool(target, queue), commands(pool), fence(target) {}

  // Ends the recording with a full barrier, so that the host and later submissions see what it wrote.
  TimelinePoint submit() {
    commands.full_barrier();
    commands.end();
    return device.submit(std::array<const CommandBuffer*, 1>{&commands}, fence);
  }

  Device& device;
  CommandPool pool;
  CommandBuffer commands;
  Fence fence;
};

}  // namespace pumice::vulkan
