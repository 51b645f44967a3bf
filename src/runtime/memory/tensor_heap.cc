#include "runtime/memory/tensor_heap.h"

#include <algorithm>
#include <array>
#include <mutex>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/numbers.h"
#include "base/parallel.h"
#include "program/plan.h"
#include "runtime/memory/allocation.h"
#include "runtime/memory/transfers.h"
#include "vulkan/guard_bytes.h"

namespace pumice::runtime {
namespace {

constexpr int64_t kMaxIdleTensorBytes = int64_t{1} << 30;
constexpr int64_t kMaxStagingBytesForUpload = int64_t{64} << 20;
// The host writes so many zeros in about the time of one submission.
constexpr int64_t kMaxUploadedZeros = int64_t{256} << 10;

// Finds the allocation that a handle points into, in any heap. Each allocation has a slot of 256 GiB in the space of
// handles, so the slot's number is the handle's upper bits.
class Registry {
 public:
  static constexpr int64_t kSlotBytes = int64_t{1} << 38;

  struct Entry {
    TensorHeap* owner = nullptr;
    std::shared_ptr<Allocation> allocation;
    bool is_wrapped = false;
    uint64_t birth = 0;
  };

  // Never destroyed: ORT frees tensors while static objects are being torn down.
  static Registry& instance() {
    static Registry& registry = *new Registry;
    return registry;
  }

  Handle add(TensorHeap& owner, int64_t bytes, PooledBuffer buffer, bool is_wrapped = false) {
    const std::scoped_lock lock(mutex_);
    if (entries_.size() == kSlots) fail(Fault::kOutOfMemory, "too many tensors on the GPU: {} are alive", kSlots);
    // Slots are taken in rotation, so that a stale handle is most likely an error and not another tensor.
    while (entries_.contains(kFirstSlot + turn_)) turn_ = (turn_ + 1) % kSlots;
    const uint64_t slot = kFirstSlot + std::exchange(turn_, (turn_ + 1) % kSlots);
    const Handle handle = slot * kSlotBytes;
    entries_.emplace(slot, Entry{&owner, std::make_shared<Allocation>(range_of(handle, bytes), std::move(buffer)),
                                 is_wrapped, clock_++});
    return handle;
  }

  uint64_t clock() const { return clock_; }

  Entry find(Handle handle) {
    const std::scoped_lock lock(mutex_);
    const auto found = entries_.find(handle / kSlotBytes);
    if (found == entries_.end()) reject("{:#x} is not a tensor on one of Pumice's GPUs", handle);
    return found->second;
  }

  // Returns the entry's node, so that its buffers are released outside the lock.
  auto remove(Handle handle) {
    const std::scoped_lock lock(mutex_);
    return entries_.extract(handle / kSlotBytes);
  }

  template <typename Condition>
  bool any_of(const TensorHeap& owner, const Condition& condition) {
    const std::scoped_lock lock(mutex_);
    return std::ranges::any_of(entries_, [&](const auto& entry) {
      return entry.second.owner == &owner && condition(*entry.second.allocation);
    });
  }

  void remove_all(const TensorHeap& owner) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(entries_, [&](const auto& entry) { return entry.second.owner == &owner; });
  }

 private:
  static constexpr uint64_t kFirstSlot = TensorHeap::kFirstHandle / kSlotBytes;
  static constexpr uint64_t kSlots = kFirstSlot - 1;  // So that every range ends below 2^63.

  std::mutex mutex_;
  std::unordered_map<uint64_t, Entry> entries_;  // By slot.
  uint64_t turn_ = 0;
  std::atomic<uint64_t> clock_ = 0;
};

}  // namespace

TensorHeap::TensorHeap(vulkan::Device& device, CopyQueue& copy_queue)
    : device_(device),
      copy_queue_(copy_queue),
      tensors_(buffers_of(device, vulkan::Memory::kExchanged, "inputs and outputs"), max_idle_tensor_bytes()) {}

TensorHeap::~TensorHeap() { Registry::instance().remove_all(*this); }

TensorHeap& TensorHeap::owner_of(Handle handle) { return *Registry::instance().find(handle).owner; }

uint64_t TensorHeap::clock() { return Registry::instance().clock(); }

bool TensorHeap::is_older_than(Handle handle, uint64_t time) { return Registry::instance().find(handle).birth < time; }

Handle TensorHeap::allocate(int64_t bytes, BufferPool* pool) {
  if (bytes == 0) return kNoHandle;
  device_.require_usable();
  if (bytes < 0 || bytes > Registry::kSlotBytes) {
    fail(Fault::kOutOfMemory, "out of memory: asked for {} bytes, and one tensor may have {} GiB at most",
         static_cast<uint64_t>(bytes), Registry::kSlotBytes >> 30);
  }
  const int64_t padded =
      round_up(bytes, vulkan::guard_bytes() > 0 ? program::kTensorAlignment : vulkan::kBufferAlignment);
  const Handle handle = Registry::instance().add(*this, padded, (pool != nullptr ? *pool : tensors_).acquire(padded));
  ++live_tensors_;
  return handle;
}

void TensorHeap::free(Handle handle) noexcept {
  const bool was_live = !Registry::instance().remove(handle).empty();
  copy_queue_.collect();
  if (was_live) --live_tensors_;  // Last, since another thread may close a lost device as soon as it is empty.
}

Handle TensorHeap::wrap(VkBuffer_T* buffer, int64_t bytes) {
  if (bytes <= 0 || bytes > Registry::kSlotBytes || bytes % program::kTensorAlignment != 0) {
    reject("a buffer's size must be a multiple of {} bytes, up to {} GiB, but is {}", program::kTensorAlignment,
           Registry::kSlotBytes >> 30, static_cast<uint64_t>(bytes));
  }
  // A run compares handles to find the inputs and outputs that overlap, so one buffer must not have two.
  if (Registry::instance().any_of(*this, [&](const Allocation& other) { return other.buffer()->handle() == buffer; })) {
    reject("this buffer has a tensor pointer already; add an offset to that");
  }
  auto wrapped = std::make_shared<const vulkan::Buffer>(device_, buffer, bytes);
  if (wrapped->address() % program::kTensorAlignment != 0)
    reject("a buffer must be aligned to {} bytes", program::kTensorAlignment);
  const Handle handle = Registry::instance().add(*this, bytes, std::move(wrapped), /*is_wrapped=*/true);
  ++live_tensors_;
  keep_off_host(handle);
  return handle;
}

void TensorHeap::unwrap(Handle handle) {
  const Registry::Entry entry = Registry::instance().find(handle);
  if (!entry.is_wrapped || entry.allocation->range().begin != static_cast<int64_t>(handle)) {
    reject("{:#x} is not the pointer of a wrapped buffer", handle);
  }
  free(handle);
}

vulkan::Region TensorHeap::expose(Handle handle) {
  if (!device_.is_external()) reject("the tensor is not on a device that the application attached");
  const auto allocation = find(handle, 1);
  keep_off_host(handle);
  return allocation->region({static_cast<int64_t>(handle), allocation->range().end});
}

void TensorHeap::keep_off_host(Handle handle) {
  const auto allocation = find(handle, 0);
  const Range all = allocation->range();
  Transfers pending(*this);
  pending.read(all.begin, all.bytes());
  if (pending.has_uploads())
    copy_queue_.run([&](vulkan::CommandBuffer& commands) { pending.record_uploads(commands); });
  copy_queue_.wait_for_uploads_to(allocation->region(all));
  allocation->overwrite(all, {});
  allocation->forbid_host_copies();
}

void TensorHeap::upload(Handle to, std::span<const std::byte> from) {
  if (from.empty()) return;
  const int64_t bytes = std::ssize(from);
  const auto allocation = find(to, bytes);
  const Range range = range_of(to, bytes);
  allocation->end_watches(range);

  const bool may_lag = allocation->allows_host_copies();
  if (PooledBuffer staging = may_lag ? copy_queue_.staging_for_upload(bytes) : nullptr) {
    parallel_copy(staging->mapped(), from.data(), from.size());
    allocation->overwrite(range, {.staging = std::move(staging), .origin = range.begin, .pending = true});
    return;
  }
  allocation->overwrite(range, {});
  const CopyQueue::Upload upload{allocation->buffer(), allocation->region(range).offset, from};
  const vulkan::TimelinePoint arrival = copy_queue_.upload({&upload, 1}, kMaxStagingBytesForUpload);
  if (!may_lag) copy_queue_.wait(arrival);
}

void TensorHeap::download(std::span<const Download> downloads) {
  std::vector<std::pair<std::shared_ptr<Allocation>, Range>> sources;
  std::vector<CopyQueue::Download> fetches;
  for (const Download& download : downloads) {
    if (download.to.empty()) continue;
    const auto allocation = find(download.from, std::ssize(download.to));
    const Range range = range_of(download.from, std::ssize(download.to));
    sources.emplace_back(allocation, range);

    const auto destination = [&](int64_t at) { return download.to.data() + (at - range.begin); };
    int64_t covered = range.begin;
    const auto fetch_up_to = [&](int64_t end) {
      if (covered < end) fetches.push_back({destination(covered), allocation->region({covered, end})});
    };
    for (const auto& [part, copy] : allocation->host_copies(range)) {
      fetch_up_to(part.begin);
      parallel_copy(destination(part.begin), copy.data(part), part.bytes());
      covered = part.end;
    }
    fetch_up_to(range.end);
  }
  copy_queue_.download(fetches);
  for (const auto& [allocation, range] : sources) allocation->downloaded(range);
}

void TensorHeap::download(std::span<std::byte> to, Handle from) { download(std::array{Download{to, from}}); }

void TensorHeap::fill_zero(Handle handle) {
  if (handle == kNoHandle) return;
  const auto allocation = find(handle, 0);
  // As an upload, the zeros wait for a run that reads them, and are dropped if one overwrites them first.
  if (const int64_t bytes = allocation->range().bytes(); bytes <= kMaxUploadedZeros)
    return upload(handle, std::vector<std::byte>(bytes));
  copy_queue_.run(
      [&](vulkan::CommandBuffer& commands) { commands.fill_zero(allocation->region(allocation->range())); });
}

void TensorHeap::copy(Handle to, Handle from, int64_t bytes) {
  if (bytes == 0) return;
  if (TensorHeap& source = owner_of(from); &source != this) {
    find(to, bytes);  // Rejects a wrong size before the host allocates that much.
    std::vector<std::byte> on_host(bytes);
    source.download(on_host, from);
    upload(to, on_host);
    return;
  }

  Transfers transfers(*this);
  const vulkan::Region source = transfers.read(from, bytes);
  const vulkan::Region destination = transfers.write(to, bytes, nullptr);
  const PooledBuffer detour = range_of(to, bytes).overlaps(range_of(from, bytes)) ? tensors_.acquire(bytes) : nullptr;
  copy_queue_.run([&](vulkan::CommandBuffer& commands) {
    transfers.record_uploads(commands);
    commands.full_barrier();
    if (detour) {
      const vulkan::Region halfway{detour.get(), 0, bytes};
      commands.copy(halfway, source);
      commands.full_barrier();
      commands.copy(destination, halfway);
    } else {
      commands.copy(destination, source);
    }
  });
  transfers.finish();
}

void TensorHeap::trim() noexcept {
  copy_queue_.trim(0);
  tensors_.trim();
}

int64_t TensorHeap::max_idle_tensor_bytes() const {
  return std::min(kMaxIdleTensorBytes, device_.adapter().memory_bytes / 8);
}

std::shared_ptr<Allocation> TensorHeap::find(Handle handle, int64_t bytes) const {
  auto [owner, allocation, is_wrapped, birth] = Registry::instance().find(handle);
  if (owner != this) reject("a tensor is on another GPU, or on one that was lost");
  const int64_t offset = static_cast<int64_t>(handle) - allocation->range().begin;
  if (bytes < 0 || bytes > allocation->range().bytes() - offset) {
    reject("{} bytes at offset {} do not fit in a tensor of {} bytes", bytes, offset, allocation->range().bytes());
  }
  return std::move(allocation);
}

}  // namespace pumice::runtime
