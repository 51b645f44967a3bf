// Carries out the copies that cannot ride along with a run, in submissions of their own and in bounded staging.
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

  // Submits each chunk as soon as it is staged, so the bus works while the host copies the next. Does not wait for
  // the last ones: whatever is submitted later sees their bytes.
  void send(const PooledBuffer& to, int64_t offset, std::span<const std::byte> from);

  // One submission and one wait, unless the bytes exceed the staging limit.
  void fetch(std::span<const Fetch> fetches);

  // Submits what `record` records, between two full barriers, and waits.
  void run(const std::function<void(vulkan::CommandBuffer&)>& record);

  // Lets go of the buffers of the chunks that have arrived.
  void collect() noexcept;
  // Waits for all of them first. A lost device is left for its next user to find.
  void drain() noexcept;

 private:
  struct Trip {
    explicit Trip(vulkan::Device& device) : submission(device) {}

    PooledBuffer source;  // Both are held while a chunk is under way.
    PooledBuffer destination;
    vulkan::Submission submission;
  };

  // A trip is passed around as a list of one, since splicing cannot fail.
  using Trips = std::list<Trip>;

  Trips begin_trip();
  void end_trip(Trips trip);
  void fetch_batch(std::span<const Fetch> fetches, int64_t total_bytes);
  void wait_until_at_most(size_t trips_under_way);

  vulkan::Device& device_;
  BufferPool& staging_;

  std::mutex mutex_;
  Trips idle_;
  Trips under_way_;  // Oldest first.
};

}  // namespace pumice::runtime
