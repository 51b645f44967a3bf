#include "runtime/memory/copy_queue.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/parallel.h"

namespace pumice::runtime {
namespace {

// On the bus for about 50 us: long beside its submission, and little to be left over when the host has finished.
constexpr size_t kChunkBytes = size_t{2} << 20;
constexpr size_t kMaxChunksUnderWay = 32;
constexpr int64_t kMaxFetchBytes = int64_t{64} << 20;

}  // namespace

void CopyQueue::send(const PooledBuffer& to, int64_t offset, std::span<const std::byte> from) {
  constexpr size_t kChunksAtOnce = kMaxChunksUnderWay / 2;
  while (!from.empty()) {
    wait_until_at_most(kMaxChunksUnderWay - kChunksAtOnce);
    std::vector<Trips> trips;
    std::vector<Copy> copies;
    while (!from.empty() && trips.size() < kChunksAtOnce) {
      const auto chunk = from.first(std::min(from.size(), kChunkBytes));
      Trip& trip = trips.emplace_back(begin_trip()).front();
      trip.source = staging_.acquire(std::ssize(chunk));
      trip.destination = to;
      copies.push_back({trip.source->mapped(), chunk});
      from = from.subspan(chunk.size());
    }
    parallel_copy(copies, [&](size_t i) {
      auto& [source, destination, submission] = trips[i].front();
      const int64_t bytes = std::ssize(copies[i].from);
      submission.commands.copy({to.get(), offset + static_cast<int64_t>(i * kChunkBytes), bytes},
                               {source.get(), 0, bytes});
      submission.submit();
      const std::scoped_lock lock(mutex_);
      under_way_.splice(under_way_.end(), trips[i]);
    });
    offset += static_cast<int64_t>(trips.size() * kChunkBytes);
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
  Trips trip = begin_trip();
  vulkan::Submission& submission = trip.front().submission;
  submission.commands.full_barrier();
  record(submission.commands);
  submission.submit();
  submission.fence.wait();
  end_trip(std::move(trip));
  collect();
}

void CopyQueue::collect() noexcept {
  const std::scoped_lock lock(mutex_);
  while (!under_way_.empty() && under_way_.front().submission.fence.poll()) {
    under_way_.front().source = under_way_.front().destination = nullptr;
    idle_.splice(idle_.begin(), under_way_, under_way_.begin());
  }
}

void CopyQueue::drain() noexcept {
  Trips trips;
  {
    const std::scoped_lock lock(mutex_);
    trips.swap(under_way_);
  }
  // Destroying a trip waits for it.
}

CopyQueue::Trips CopyQueue::begin_trip() {
  Trips trip;
  if (const std::scoped_lock lock(mutex_); !idle_.empty()) trip.splice(trip.end(), idle_, idle_.begin());
  if (trip.empty()) trip.emplace_back(device_);
  trip.front().submission.commands.begin();
  return trip;
}

void CopyQueue::end_trip(Trips trip) {
  trip.front().source = trip.front().destination = nullptr;
  const std::scoped_lock lock(mutex_);
  idle_.splice(idle_.begin(), trip);
}

void CopyQueue::wait_until_at_most(size_t trips_under_way) {
  while (true) {
    Trips oldest;
    {
      const std::scoped_lock lock(mutex_);
      if (under_way_.size() <= trips_under_way) return;
      oldest.splice(oldest.end(), under_way_, under_way_.begin());
    }
    vulkan::Fence& fence = oldest.front().submission.fence;
    if (!fence.poll()) fence.wait();
    end_trip(std::move(oldest));
  }
}

}  // namespace pumice::runtime
