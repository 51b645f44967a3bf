// The copies between host and device, of tensors and weights alike. It owns all staging memory, and what is in flight.
//
// A small copy travels with a run (see transfers.h), and takes only its staging memory from here. The others get
// submissions of their own:
//
// - Usually on the compute queue, where whatever follows an upload waits for it at no cost. So the caller does not.
//   The upload is a point on that queue's timeline, and keeps its buffers until the GPU has passed that point.
// - While another thread's run is using that queue, on the transfer queue if there is one, so that the two overlap.
//   The caller then waits, and no queue ever waits for the other.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <mutex>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "runtime/memory/buffer_pool.h"
#include "vulkan/commands.h"
#include "vulkan/submission.h"

namespace pumice::runtime {

// Thread-safe. With unified memory, the host copies in place and nothing is submitted.
class CopyQueue {
 public:
  struct Upload {
    PooledBuffer to;
    int64_t offset = 0;
    std::span<const std::byte> from;

    vulkan::Region region() const { return {to.get(), offset, std::ssize(from)}; }
  };

  struct Download {
    std::byte* to = nullptr;
    vulkan::Region from;

    vulkan::Region region() const { return from; }
  };

  // A run holds one of these while the compute queue has its work.
  class Computing {
   public:
    explicit Computing(CopyQueue& queue) : count_(queue.computing_) { ++count_; }
    Computing(const Computing&) = delete;
    Computing& operator=(const Computing&) = delete;
    ~Computing() { --count_; }

   private:
    std::atomic<int>& count_;
  };

  explicit CopyQueue(vulkan::Device& device);

  // Staging memory for a copy that travels with a run. Null if the copy should go through this queue instead.
  PooledBuffer staging_for_upload(int64_t bytes);
  PooledBuffer staging_for_readback(int64_t bytes);

  // Starts uploads that do not overlap each other, and returns the point at which all have arrived. Their sources may
  // then change. They land after earlier uploads, but no unfinished run may be using their destinations.
  vulkan::TimelinePoint upload(std::span<const Upload> uploads, int64_t max_staging_bytes);

  // Takes one submission and one wait, unless the bytes exceed the limit on staging memory.
  void download(std::span<const Download> downloads);

  // Submits what `record` records, between two full barriers, and waits.
  void run(const std::function<void(vulkan::CommandBuffer&)>& record,
           vulkan::QueueKind queue = vulkan::QueueKind::kCompute);

  // These retire the uploads that have arrived, which releases their buffers.
  void wait(vulkan::TimelinePoint point);
  void wait_for_uploads_to(vulkan::Region region);
  void collect() noexcept;  // Never waits.
  void drain() noexcept;    // Waits for all. If the device is lost, its next user gets that error.

  // Drains, and frees idle staging memory.
  void trim(int64_t bytes_to_keep) noexcept;

 private:
  struct Slot {
    Slot(vulkan::Device& device, vulkan::QueueKind queue) : submission(device, queue) {}

    // While an upload is in flight:
    vulkan::TimelinePoint point = 0;
    PooledBuffer staging;
    std::vector<std::pair<PooledBuffer, vulkan::Region>> destinations;

    vulkan::Submission submission;
  };

  // A single slot is passed around as a list of one too, since moving it between lists then cannot fail.
  using Slots = std::list<Slot>;

  vulkan::QueueKind queue_for(int64_t bytes) const;
  Slots begin_slot(vulkan::QueueKind queue);
  void wait_until_at_most(size_t slots_in_flight);
  std::optional<Slots::iterator> oldest_up_to(vulkan::TimelinePoint point);
  void recycle(Slots& from, Slots::iterator slot) noexcept;
  Slots& idle(vulkan::QueueKind queue) { return idle_[static_cast<size_t>(queue)]; }

  vulkan::Device& device_;
  BufferPool staging_;
  std::atomic<int> computing_ = 0;

  // Held to use the fence of a slot in flight, or to retire one. It is taken before `mutex_`, which guards the lists
  // and which every run needs.
  std::mutex retire_mutex_;
  std::mutex mutex_;
  std::array<Slots, 2> idle_;
  Slots in_flight_;  // In the order of their points.
};

}  // namespace pumice::runtime
