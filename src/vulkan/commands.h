// Recording work for the GPU in command buffers. Every object that a recording uses must live until the recording's
// last submission has finished.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "vulkan/buffer.h"
#include "vulkan/device.h"
#include "vulkan/owned.h"
#include "vulkan/pipeline.h"

namespace pumice::vulkan {

// Readings of the GPU's clock.
class Timestamps {
 public:
  Timestamps(Device& device, uint32_t count);

  // The time from reading 0 to each reading, once their submission has finished. NaN for one that was not taken.
  std::vector<double> microseconds() const;

 private:
  friend class CommandBuffer;

  const Context* context_;
  Owned<VkQueryPool_T> pool_;
  uint32_t count_;
};

// One thread at a time may use a pool and its command buffers. It must outlive them.
class CommandPool {
 public:
  explicit CommandPool(Device& device, QueueKind queue = QueueKind::kCompute);

 private:
  friend class CommandBuffer;

  const Context* context_;
  QueueKind queue_;
  Owned<VkCommandPool_T> pool_;
};

// The GPU may run commands at the same time unless a barrier separates them. A command on an empty region or an empty
// grid records nothing. One for the transfer queue may hold only copies and full barriers.
class CommandBuffer {
 public:
  explicit CommandBuffer(CommandPool& pool);
  // The application's, which begins it, ends it and goes on owning it.
  CommandBuffer(Device& device, VkCommandBuffer_T* commands);

  // Starts a recording, and discards the last one, even if it is unfinished. A finished recording may be submitted any
  // number of times, one at a time.
  void begin();
  void end();

  // Dispatches a grid of `columns` by `rows` workgroups.
  void dispatch(const Pipeline& pipeline, std::span<const std::byte> push_constants, uint32_t columns, uint32_t rows);

  // Names the commands in between, for GPU captures.
  void begin_label(const std::string& text);
  void end_label();

  // Copies all of `from` to the start of `to`, which it must not overlap.
  void copy(Region to, Region from);
  // Writes `bytes`, which are copied into the recording itself. For this and `fill_zero`, the offset and the size must
  // be multiples of 4.
  void write(Region to, std::span<const std::byte> bytes);
  void fill_zero(Region region);

  void compute_barrier();  // Makes shaders' writes visible to later shaders.
  void full_barrier();     // Also covers transfers on both sides, and reads by the host.

  // Reads the clock when all earlier commands have finished. Record a `reset` before the first reading.
  void timestamp(Timestamps& timestamps, uint32_t index);
  void reset(Timestamps& timestamps);

  QueueKind queue() const { return queue_; }
  VkCommandBuffer_T* handle() const { return commands_.get(); }

 private:
  struct Release {
    const Context* context;
    VkCommandPool_T* pool;  // Null if the command buffer is the application's.

    void operator()(VkCommandBuffer_T* commands) const;
  };

  const Context* context_;
  QueueKind queue_ = QueueKind::kCompute;
  std::unique_ptr<VkCommandBuffer_T, Release> commands_;
  VkPipeline_T* bound_ = nullptr;
  bool recording_ = false;
};

}  // namespace pumice::vulkan
