// One of ORT's allocations: its device buffer, and which of its bytes also or only exist on the host.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "runtime/memory/buffer_pool.h"
#include "runtime/memory/handle.h"
#include "runtime/memory/range_map.h"
#include "vulkan/buffer.h"

namespace pumice::runtime {

// Ranges here are ranges of handles.
inline Range range_of(Handle handle, int64_t bytes) {
  return {static_cast<int64_t>(handle), static_cast<int64_t>(handle) + bytes};
}

// The current bytes of some range, in staging memory that never changes once it is filled.
struct HostCopy {
  PooledBuffer staging;
  int64_t origin = 0;    // The handle that the first byte of `staging` stands for.
  bool pending = false;  // The device does not have these bytes yet.

  vulkan::Region region(Range range) const { return {staging.get(), range.begin - origin, range.bytes()}; }
  const std::byte* data(Range range) const { return staging->mapped() + (range.begin - origin); }
};

// Thread-safe.
class Allocation {
 public:
  using HostPiece = RangeMap<HostCopy>::Piece;

  Allocation(Range range, PooledBuffer buffer)
      : range_(range), buffer_(std::move(buffer)), allows_host_copies_(!buffer_->is_copied_in_place()) {}
  ~Allocation();

  Range range() const { return range_; }
  const PooledBuffer& buffer() const { return buffer_; }
  vulkan::Region region(Range range) const { return {buffer_.get(), range.begin - range_.begin, range.bytes()}; }

  // Whether its bytes may be kept in staging. They may not once the host or the application writes its buffer directly.
  bool allows_host_copies() const { return allows_host_copies_; }
  void forbid_host_copies() { allows_host_copies_ = false; }

  // The parts of `range` that are on the host, in order. The device has the rest.
  std::vector<HostPiece> host_copies(Range range) const;

  // `range` has new contents, which are in `copy`, or only on the device if it has no staging.
  void overwrite(Range range, HostCopy copy);
  // The device has received `range` from `copy`.
  void uploaded(Range range, const HostCopy& copy);
  // The host has received `range`.
  void downloaded(Range range);
  // The device's bytes in `range` may have changed in unknown ways.
  void distrust(Range range) noexcept;

  // Tells `hint` whether the host downloads any of `range` before it is overwritten or freed.
  void watch(Range range, std::shared_ptr<FetchHint> hint);
  // Ends the watches on `range`, which is about to be overwritten.
  void end_watches(Range range);

 private:
  struct Watch {
    Range range;
    std::shared_ptr<FetchHint> hint;
    bool downloaded = false;
  };

  const Range range_;
  const PooledBuffer buffer_;
  std::atomic<bool> allows_host_copies_;

  mutable std::mutex mutex_;
  RangeMap<HostCopy> host_copies_;
  std::vector<Watch> watches_;
};

}  // namespace pumice::runtime
