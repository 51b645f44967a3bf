// Carries out the copies that cannot ride along with a run, in submissions of their own and in bounded staging.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "runtime/buffer_pool.h"
#include "vulkan/commands.h"

namespace pumice::runtime {

// Thread-safe.
class Courier {
 public:
  struct Fetch {
    std::byte* to = nullptr;
    vulkan::Region from;
  };

  Courier(vulkan::Device& device, BufferPool& staging);
  ~Courier();

  // Submits each chunk as soon as it is staged, so the bus works while the host copies the next. Does not wait for
  // the last ones: whatever is submitted later sees their bytes.
  void send(const PooledBuffer& to, int64_t offset, std::span<const std::byte> from);

  // One submission and one wait, unless the bytes exceed the staging limit.
  void fetch(std::span<const Fetch> fetches);

  // Submits what `record` records, between two full barriers, and waits.
  void run(const std::function<void(vulkan::CommandBuffer&)>& record);

  // Lets go of the buffers of the chunks that have arrived.
  void collect();
  // Waits for all of them first.
  void drain();

 private:
  struct Trip;

  std::unique_ptr<Trip> begin_trip();
  void retire_oldest();

  vulkan::Device& device_;
  BufferPool& staging_;

  std::mutex mutex_;
  std::vector<std::unique_ptr<Trip>> idle_;
  std::deque<std::unique_ptr<Trip>> under_way_;  // Oldest first.
};

}  // namespace pumice::runtime
