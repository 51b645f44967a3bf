#include "runtime/memory/copy_queue.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/parallel.h"

namespace pumice::runtime {
namespace {

// A chunk is on the bus for about 50 us. That is long beside the cost of submitting it, yet leaves little to wait for
// once the host has staged the last one.
constexpr size_t kChunkBytes = size_t{2} << 20;
constexpr size_t kMaxChunksInFlight = 32;
constexpr int64_t kMaxFetchBytes = int64_t{64} << 20;

}  // namespace

void CopyQueue::send(const PooledBuffer& to, int64_t offset, std::span<const std::byte> from) {
  constexpr size_t kChunksAtOnce = kMaxChunksInFlight / 2;
  while (!from.empty()) {
    wait_until_at_most(kMaxChunksInFlight - kChunksAtOnce);
    std::vector<PendingCopies> chunks;
    std::vector<Copy> copies;
    while (!from.empty() && chunks.size() < kChunksAtOnce) {
      const auto chunk = from.first(std::min(from.size(), kChunkBytes));
      PendingCopy& pending = chunks.emplace_back(begin_copy()).front();
      pending.source = staging_.acquire(std::ssize(chunk));
      pending.destination = to;
      copies.push_back({pending.source->mapped(), chunk});
      from = from.subspan(chunk.size());
    }
    parallel_copy(copies, [&](size_t i) {
      auto& [source, destination, submission] = chunks[i].front();
      const int64_t bytes = std::ssize(copies[i].from);
      submission.commands.copy({to.get(), offset + static_cast<int64_t>(i * kChunkBytes), bytes},
                               {source.get(), 0, bytes});
      submission.submit();
      const std::scoped_lock lock(mutex_);
      in_flight_.splice(in_flight_.end(), chunks[i]);
    });
    offset += static_cast<int64_t>(chunks.size() * kChunkBytes);
  }
}

void CopyQueue::fetch(std::span<const Fetch> fetches) {
  std::vector<Fetch> batch;
  int64_t batch_bytes = 0;
  for (auto [to, from] : fetches) {
    while (from.bytes > 0) {
      const int64_t bytes = std::min(from.bytes, kMaxFetchBytes - batch_bytes);
      batch.push_back({to, {from.buffer, from.offset, bytes}});
      batch_bytes += bytes;
      to += bytes;
      from = {from.buffer, from.offset + bytes, from.bytes - bytes};
      if (batch_bytes == kMaxFetchBytes) fetch_batch(std::exchange(batch, {}), std::exchange(batch_bytes, 0));
    }
  }
  if (!batch.empty()) fetch_batch(batch, batch_bytes);
}

void CopyQueue::fetch_batch(std::span<const Fetch> fetches, int64_t total_bytes) {
  const PooledBuffer staging = staging_.acquire(total_bytes);
  run([&](vulkan::CommandBuffer& commands) {
    int64_t offset = 0;
    for (const auto& [to, from] : fetches) {
      commands.copy({staging.get(), offset, from.bytes}, from);
      offset += from.bytes;
    }
  });
  const std::byte* arrived = staging->mapped();
  for (const auto& [to, from] : fetches) {
    parallel_copy(to, arrived, from.bytes);
    arrived += from.bytes;
  }
}

void CopyQueue::run(const std::function<void(vulkan::CommandBuffer&)>& record) {
  PendingCopies pending = begin_copy();
  vulkan::Submission& submission = pending.front().submission;
  submission.commands.full_barrier();
  record(submission.commands);
  submission.submit();
  submission.fence.wait();
  end_copy(std::move(pending));
  collect();
}

void CopyQueue::collect() noexcept {
  const std::scoped_lock lock(mutex_);
  while (!in_flight_.empty() && in_flight_.front().submission.fence.poll()) {
    in_flight_.front().source = in_flight_.front().destination = nullptr;
    idle_.splice(idle_.begin(), in_flight_, in_flight_.begin());
  }
}

void CopyQueue::drain() noexcept {
  PendingCopies chunks;
  {
    const std::scoped_lock lock(mutex_);
    chunks.swap(in_flight_);
  }
  // Each one's destructor waits for its fence.
}

CopyQueue::PendingCopies CopyQueue::begin_copy() {
  PendingCopies pending;
  if (const std::scoped_lock lock(mutex_); !idle_.empty()) pending.splice(pending.end(), idle_, idle_.begin());
  if (pending.empty()) pending.emplace_back(device_);
  pending.front().submission.commands.begin();
  return pending;
}

void CopyQueue::end_copy(PendingCopies pending) {
  pending.front().source = pending.front().destination = nullptr;
  const std::scoped_lock lock(mutex_);
  idle_.splice(idle_.begin(), pending);
}

void CopyQueue::wait_until_at_most(size_t in_flight) {
  while (true) {
    PendingCopies oldest;
    {
      const std::scoped_lock lock(mutex_);
      if (in_flight_.size() <= in_flight) return;
      oldest.splice(oldest.end(), in_flight_, in_flight_.begin());
    }
    vulkan::Fence& fence = oldest.front().submission.fence;
    if (!fence.poll()) fence.wait();
    end_copy(std::move(oldest));
  }
}

}  // namespace pumice::runtime
