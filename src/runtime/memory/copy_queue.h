// Makes the copies between host and device that are too large, or come too late, to share a run's submission. They get
// submissions of their own, and a bounded amount of staging memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <mutex>
#include <span>

#include "runtime/memory/buffer_pool.h"
#include "vulkan/commands.h"
#include "vulkan/submission.h"

namespace pumice::runtime {

// Thread-safe.
class CopyQueue {
 public:
  struct Fetch {
    std::byte* to = nullptr;
    vulkan::Region from;
  };

  CopyQueue(vulkan::Device& device, BufferPool& staging) : device_(device), staging_(staging) {}

  // Submits each chunk as soon as it is staged, so the bus works while the host copies the next. It does not wait for
  // the last chunks, since whatever is submitted later sees their bytes.
  void send(const PooledBuffer& to, int64_t offset, std::span<const std::byte> from);

  // Copies to the host. That takes one submission and one wait, unless the bytes exceed the limit on staging memory.
  void fetch(std::span<const Fetch> fetches);

  // Submits what `record` records, between two full barriers, and waits.
  void run(const std::function<void(vulkan::CommandBuffer&)>& record);

  // Releases the buffers of the chunks that have arrived.
  void collect() noexcept;
  // Waits for every chunk, and releases its buffers. If the device is lost, its next user gets that error.
  void drain() noexcept;

 private:
  struct PendingCopy {
    explicit PendingCopy(vulkan::Device& device) : submission(device) {}

    PooledBuffer source;  // Both are held while a chunk is in flight.
    PooledBuffer destination;
    vulkan::Submission submission;
  };

  // A single copy is passed around as a list of one too, since moving it between lists then cannot fail.
  using PendingCopies = std::list<PendingCopy>;

  PendingCopies begin_copy();
  void end_copy(PendingCopies pending);
  void fetch_batch(std::span<const Fetch> fetches, int64_t total_bytes);
  void wait_until_at_most(size_t in_flight);

  vulkan::Device& device_;
  BufferPool& staging_;

  std::mutex mutex_;
  PendingCopies idle_;
  PendingCopies in_flight_;  // Oldest first.
};

}  // namespace pumice::runtime
