#include "runtime/memory/copy_queue.h"

#include <algorithm>
#include <iterator>

#include "base/error.h"
#include "base/numbers.h"
#include "base/parallel.h"

namespace pumice::runtime {
namespace {

using vulkan::QueueKind;
using vulkan::Region;
using vulkan::TimelinePoint;

// A chunk of this size is on PCIe 5 for about 80 us. Smaller ones lose more by their submissions than they gain by
// starting sooner. For the same reason, a copy that is no larger travels with a run.
constexpr int64_t kChunkBytes = int64_t{4} << 20;
constexpr int64_t kMaxDownloadBytes = int64_t{64} << 20;  // In one submission.
constexpr int64_t kCopyAlignment = 64;                    // Copies are faster from the start of a cache line.

constexpr int64_t kMaxIdleStagingBytes = int64_t{256} << 20;
// With this much staging memory in use, copies no longer travel with runs. That only costs time. Readbacks stop first,
// so that outputs which nobody fetches cannot slow uploads down.
constexpr int64_t kStagingLimitForUploads = int64_t{256} << 20;
constexpr int64_t kStagingLimitForReadbacks = int64_t{192} << 20;

// The part of one copy that goes through one staging buffer.
struct Piece {
  size_t copy = 0;
  Region on_device;
  int64_t host_offset = 0;
  int64_t staging_offset = 0;

  int64_t bytes() const { return on_device.bytes; }
  Region in(const PooledBuffer& staging) const { return {staging.get(), staging_offset, bytes()}; }
};

using Chunk = std::vector<Piece>;

int64_t bytes_of(const Chunk& chunk) { return chunk.back().staging_offset + chunk.back().bytes(); }

// Small copies share a chunk, and large ones are cut. Those that the host makes in place are left out.
template <typename Transfer>
std::vector<Chunk> pack(std::span<const Transfer> copies, int64_t chunk_bytes) {
  std::vector<Chunk> chunks;
  int64_t filled = chunk_bytes;
  for (size_t i = 0; i < copies.size(); ++i) {
    const Region whole = copies[i].region();
    if (whole.buffer->is_copied_in_place()) continue;
    for (int64_t done = 0; done < whole.bytes;) {
      if (filled == chunk_bytes) {
        chunks.emplace_back();
        filled = 0;
      }
      const int64_t bytes = std::min(whole.bytes - done, chunk_bytes - filled);
      chunks.back().push_back({i, whole.part(done, bytes), done, filled});
      filled += round_up(bytes, kCopyAlignment);
      done += bytes;
    }
  }
  return chunks;
}

int64_t bytes_of(const std::vector<Chunk>& chunks) {
  int64_t bytes = 0;
  for (const Chunk& chunk : chunks) bytes += bytes_of(chunk);
  return bytes;
}

bool overlap(Region a, Region b) {
  return a.buffer == b.buffer && a.offset < b.offset + b.bytes && b.offset < a.offset + a.bytes;
}

}  // namespace

CopyQueue::CopyQueue(vulkan::Device& device)
    : device_(device), staging_(buffers_of(device, vulkan::Memory::kHost, "staging"), kMaxIdleStagingBytes) {}

PooledBuffer CopyQueue::staging_for_upload(int64_t bytes) {
  if (bytes > kChunkBytes || staging_.lent_bytes() + bytes > kStagingLimitForUploads) return nullptr;
  return staging_.acquire(bytes);
}

PooledBuffer CopyQueue::staging_for_readback(int64_t bytes) {
  if (queue_for(bytes) == QueueKind::kTransfer || staging_.lent_bytes() + bytes > kStagingLimitForReadbacks)
    return nullptr;
  try {
    return staging_.acquire(bytes);
  } catch (const Error& error) {
    if (error.fault() != Fault::kOutOfMemory) throw;
    return nullptr;  // A readback is only a guess, and the download can do without.
  }
}

TimelinePoint CopyQueue::upload(std::span<const Upload> uploads, int64_t max_staging_bytes) {
  device_.require_usable();
  for (const auto& [to, offset, from] : uploads) {
    ensure(std::ssize(from) <= to->size() - offset, "an upload fits its destination");
    if (to->is_copied_in_place()) parallel_copy(to->mapped() + offset, from.data(), from.size());
  }

  const std::vector<Chunk> chunks = pack(uploads, kChunkBytes);
  const QueueKind queue = queue_for(bytes_of(chunks));
  TimelinePoint last = 0;
  for (const Chunk& chunk : chunks) {
    wait_until_at_most(std::max<int64_t>(max_staging_bytes / kChunkBytes, 1) - 1);
    Slots own = begin_slot(queue);
    Slot& slot = own.front();
    slot.staging = staging_.acquire(bytes_of(chunk));
    std::vector<Copy> to_staging;
    for (const Piece& piece : chunk) {
      const Upload& upload = uploads[piece.copy];
      to_staging.push_back(
          {slot.staging->mapped() + piece.staging_offset, upload.from.subspan(piece.host_offset, piece.bytes())});
      slot.destinations.emplace_back(upload.to, piece.on_device);
      slot.submission.commands.copy(piece.on_device, piece.in(slot.staging));
    }
    parallel_copy(to_staging);

    if (queue == QueueKind::kTransfer) {
      for (const Piece& piece : chunk) wait_for_uploads_to(piece.on_device);
      slot.submission.submit();
      slot.submission.fence.wait();
      recycle(own, own.begin());
    } else {
      // The host goes on to stage the next chunk while this one is on the bus.
      last = slot.point = slot.submission.submit();
      const std::scoped_lock lock(mutex_);
      in_flight_.merge(own, [](const Slot& a, const Slot& b) { return a.point < b.point; });
    }
  }
  return last;
}

void CopyQueue::download(std::span<const Download> downloads) {
  for (const auto& [to, from] : downloads) {
    device_.require_usable();
    if (from.buffer->is_copied_in_place()) parallel_copy(to, from.buffer->mapped() + from.offset, from.bytes);
  }
  for (const Chunk& chunk : pack(downloads, kMaxDownloadBytes)) {
    const QueueKind queue = queue_for(bytes_of(chunk));
    const PooledBuffer staging = staging_.acquire(bytes_of(chunk));
    std::vector<Copy> to_host;
    for (const Piece& piece : chunk) {
      if (queue == QueueKind::kTransfer) wait_for_uploads_to(piece.on_device);
      to_host.push_back({downloads[piece.copy].to + piece.host_offset,
                         {staging->mapped() + piece.staging_offset, static_cast<size_t>(piece.bytes())}});
    }
    const auto record = [&](vulkan::CommandBuffer& commands) {
      for (const Piece& piece : chunk) commands.copy(piece.in(staging), piece.on_device);
    };
    run(record, queue);
    parallel_copy(to_host);
  }
}

void CopyQueue::run(const std::function<void(vulkan::CommandBuffer&)>& record, QueueKind queue) {
  Slots own = begin_slot(queue);
  vulkan::Submission& submission = own.front().submission;
  submission.commands.full_barrier();
  record(submission.commands);
  submission.submit();
  submission.fence.wait();
  recycle(own, own.begin());
  collect();
}

void CopyQueue::wait_for_uploads_to(Region region) {
  std::unique_lock lock(mutex_);
  TimelinePoint last = 0;
  for (const Slot& slot : in_flight_) {
    if (std::ranges::any_of(slot.destinations, [&](const auto& to) { return overlap(to.second, region); }))
      last = slot.point;
  }
  lock.unlock();
  wait(last);
}

void CopyQueue::wait(TimelinePoint point) {
  // One slot at a time, so that a thread which needs an earlier point does not wait for this one.
  while (oldest_up_to(point)) {
    const std::scoped_lock retiring(retire_mutex_);
    const auto slot = oldest_up_to(point);
    if (!slot) break;
    if (vulkan::Fence& fence = (*slot)->submission.fence; !fence.poll()) fence.wait();
    recycle(in_flight_, *slot);
  }
  device_.require_usable();  // Another thread may have retired an upload that never arrived.
}

void CopyQueue::collect() noexcept {
  const std::unique_lock retiring(retire_mutex_, std::try_to_lock);
  if (!retiring) return;
  while (const auto slot = oldest_up_to(UINT64_MAX)) {
    if (!(*slot)->submission.fence.poll()) return;
    recycle(in_flight_, *slot);
  }
}

void CopyQueue::drain() noexcept {
  const std::scoped_lock lock(retire_mutex_, mutex_);
  in_flight_.clear();  // Each slot's destructor waits for its fence.
}

void CopyQueue::trim(int64_t bytes_to_keep) noexcept {
  drain();
  staging_.trim(bytes_to_keep);
}

// With nothing to overlap, the transfer queue is the slower one.
QueueKind CopyQueue::queue_for(int64_t bytes) const {
  const bool overlaps = bytes > kChunkBytes && computing_ > 0 && device_.has_transfer_queue();
  return overlaps ? QueueKind::kTransfer : QueueKind::kCompute;
}

CopyQueue::Slots CopyQueue::begin_slot(QueueKind queue) {
  Slots slot;
  if (const std::scoped_lock lock(mutex_); !idle(queue).empty())
    slot.splice(slot.end(), idle(queue), idle(queue).begin());
  if (slot.empty()) slot.emplace_back(device_, queue);
  slot.front().submission.commands.begin();
  return slot;
}

void CopyQueue::wait_until_at_most(size_t slots_in_flight) {
  std::unique_lock lock(mutex_);
  if (in_flight_.size() <= slots_in_flight) return;
  const TimelinePoint point = std::next(in_flight_.rbegin(), static_cast<ptrdiff_t>(slots_in_flight))->point;
  lock.unlock();
  wait(point);
}

std::optional<CopyQueue::Slots::iterator> CopyQueue::oldest_up_to(TimelinePoint point) {
  const std::scoped_lock lock(mutex_);
  if (in_flight_.empty() || in_flight_.front().point > point) return std::nullopt;
  return in_flight_.begin();
}

void CopyQueue::recycle(Slots& from, Slots::iterator slot) noexcept {
  const std::scoped_lock lock(mutex_);
  slot->staging = nullptr;
  slot->destinations.clear();
  Slots& to = idle(slot->submission.commands.queue());
  to.splice(to.begin(), from, slot);
}

}  // namespace pumice::runtime
