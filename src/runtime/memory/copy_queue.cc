#include "runtime/memory/copy_queue.h"

#include <algorithm>
#include <atomic>
#include <iterator>

#include "base/error.h"
#include "base/numbers.h"
#include "base/parallel.h"

namespace pumice::runtime {
namespace {

using vulkan::QueueKind;
using vulkan::Region;
using vulkan::TimelinePoint;

// A chunk of this size is on the bus for about 50 us. That is long beside the cost of submitting it, yet leaves little
// to wait for once the host has staged the last one. A copy that is no larger does not pay for a submission of its own.
constexpr int64_t kChunkBytes = int64_t{2} << 20;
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

  Region in(const PooledBuffer& staging) const { return {staging.get(), staging_offset, on_device.bytes}; }
};

using Chunk = std::vector<Piece>;

int64_t bytes_of(const Chunk& chunk) { return chunk.back().staging_offset + chunk.back().on_device.bytes; }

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

bool overlap(Region a, Region b) {
  return a.buffer == b.buffer && a.offset < b.offset + b.bytes && b.offset < a.offset + a.bytes;
}

}  // namespace

CopyQueue::CopyQueue(vulkan::Device& device)
    : device_(device),
      queue_(device.has_transfer_queue() ? QueueKind::kTransfer : QueueKind::kCompute),
      staging_(buffers_of(device, vulkan::Memory::kHost, "staging"), kMaxIdleStagingBytes) {}

PooledBuffer CopyQueue::staging_for_upload(int64_t bytes) {
  if (bytes > kChunkBytes || staging_.lent_bytes() + bytes > kStagingLimitForUploads) return nullptr;
  return staging_.acquire(bytes);
}

PooledBuffer CopyQueue::staging_for_readback(int64_t bytes) {
  // A large one would hold up the compute queue, where a transfer queue could take it.
  if (bytes > kChunkBytes && queue_ == QueueKind::kTransfer) return nullptr;
  if (staging_.lent_bytes() + bytes > kStagingLimitForReadbacks) return nullptr;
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

  // Double buffering: the host fills one half of the staging memory while the GPU empties the other. Each chunk is
  // submitted by the thread that completes it.
  const std::vector<Chunk> all_chunks = pack(uploads, kChunkBytes);
  const size_t half = std::max<int64_t>(max_staging_bytes / kChunkBytes / 2, 1);
  TimelinePoint last = 0;
  for (size_t first = 0; first < all_chunks.size(); first += half) {
    const auto chunks = std::span(all_chunks).subspan(first, std::min(half, all_chunks.size() - first));
    wait_until_at_most(half);

    std::vector<Slots> slots;
    std::vector<std::atomic<size_t>> pieces_left(chunks.size());
    std::vector<Copy> to_staging;
    std::vector<size_t> chunk_of;  // For each of those.
    for (size_t i = 0; i < chunks.size(); ++i) {
      Slot& slot = slots.emplace_back(begin_slot(queue_)).front();
      slot.staging = staging_.acquire(bytes_of(chunks[i]));
      pieces_left[i] = chunks[i].size();
      for (const Piece& piece : chunks[i]) {
        const Upload& upload = uploads[piece.copy];
        slot.destinations.emplace_back(upload.to, piece.on_device);
        to_staging.push_back({slot.staging->mapped() + piece.staging_offset,
                              upload.from.subspan(piece.host_offset, piece.on_device.bytes)});
        chunk_of.push_back(i);
      }
    }
    parallel_copy(to_staging, [&](size_t copied) {
      const size_t i = chunk_of[copied];
      if (--pieces_left[i] > 0) return;
      Slot& slot = slots[i].front();
      for (const Piece& piece : chunks[i]) slot.submission.commands.copy(piece.on_device, piece.in(slot.staging));
      slot.point = slot.submission.submit();
      const std::scoped_lock lock(mutex_);
      last = std::max(last, slot.point);
      in_flight_.merge(slots[i], [](const Slot& a, const Slot& b) { return a.point < b.point; });
    });
  }
  return last;
}

void CopyQueue::download(std::span<const Download> downloads) {
  TimelinePoint after = 0;
  for (const auto& [to, from] : downloads) {
    device_.require_usable();
    if (from.buffer->is_copied_in_place()) parallel_copy(to, from.buffer->mapped() + from.offset, from.bytes);
    after = std::max(after, last_upload_to(from));
  }
  for (const Chunk& chunk : pack(downloads, kMaxDownloadBytes)) {
    const PooledBuffer staging = staging_.acquire(bytes_of(chunk));
    const auto record = [&](vulkan::CommandBuffer& commands) {
      for (const Piece& piece : chunk) commands.copy(piece.in(staging), piece.on_device);
    };
    // A small one does not queue behind other threads' uploads.
    run(after, record, bytes_of(chunk) > kChunkBytes ? queue_ : QueueKind::kCompute);
    for (const auto& [copy, on_device, host_offset, staging_offset] : chunk)
      parallel_copy(downloads[copy].to + host_offset, staging->mapped() + staging_offset, on_device.bytes);
  }
}

void CopyQueue::run(TimelinePoint after, const std::function<void(vulkan::CommandBuffer&)>& record, QueueKind queue) {
  Slots slot = begin_slot(queue);
  vulkan::Submission& submission = slot.front().submission;
  submission.commands.full_barrier();
  record(submission.commands);
  submission.submit(after);
  submission.fence.wait();
  collect();
  const std::scoped_lock lock(mutex_);
  idle(queue).splice(idle(queue).begin(), slot);
}

TimelinePoint CopyQueue::last_upload_to(Region region) {
  const std::scoped_lock lock(mutex_);
  TimelinePoint last = 0;
  for (const Slot& slot : in_flight_) {
    if (std::ranges::any_of(slot.destinations, [&](const auto& to) { return overlap(to.second, region); }))
      last = slot.point;
  }
  return last;
}

void CopyQueue::wait(TimelinePoint point) {
  // One slot at a time, so that a thread which needs an earlier point does not wait for this one.
  while (oldest_up_to(point)) {
    const std::scoped_lock retiring(retire_mutex_);
    const auto slot = oldest_up_to(point);
    if (!slot) break;
    if (vulkan::Fence& fence = (*slot)->submission.fence; !fence.poll()) fence.wait();
    retire(*slot);
  }
  device_.require_usable();  // Another thread may have retired an upload that never arrived.
}

void CopyQueue::collect() noexcept {
  const std::unique_lock retiring(retire_mutex_, std::try_to_lock);
  if (!retiring) return;
  while (const auto slot = oldest_up_to(UINT64_MAX)) {
    if (!(*slot)->submission.fence.poll()) return;
    retire(*slot);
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

void CopyQueue::retire(Slots::iterator slot) noexcept {
  const std::scoped_lock lock(mutex_);
  slot->staging = nullptr;
  slot->destinations.clear();
  idle(queue_).splice(idle(queue_).begin(), in_flight_, slot);
}

}  // namespace pumice::runtime
