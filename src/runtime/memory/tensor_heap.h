// The device memory that ORT allocates, and its copies to and from the host.
//
// ORT splits a run into uploads, a computation and downloads, yet each wait for the GPU costs as much as several
// kernels. So an upload only stages its bytes, the computation submits them along with a readback of the outputs
// (see transfers.h), and a download finds its bytes already on the host. With unified memory, none of that is needed:
// the host copies straight to and from a tensor's buffer.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "runtime/memory/buffer_pool.h"
#include "runtime/memory/copy_queue.h"
#include "runtime/memory/handle.h"
#include "vulkan/device.h"

namespace pumice::runtime {

class Allocation;

// Thread-safe. A handle may point anywhere inside an allocation; a range that leaves it is rejected. Empty ranges
// need no handle.
class TensorHeap {
 public:
  static constexpr Handle kFirstHandle = Handle{1} << 62;  // Far above any host address.

  struct Download {
    std::span<std::byte> to;
    Handle from = kNoHandle;
  };

  TensorHeap(vulkan::Device& device, CopyQueue& copy_queue);
  TensorHeap(const TensorHeap&) = delete;
  TensorHeap& operator=(const TensorHeap&) = delete;
  ~TensorHeap();

  // Rejects a handle that no heap holds.
  static TensorHeap& owner_of(Handle handle);

  // A logical clock that ticks once for each allocation in any heap. It tells which tensors existed when a run began.
  static uint64_t clock();
  static bool is_older_than(Handle handle, uint64_t time);

  // Pads the size to a multiple of 256 bytes. A size of zero gives kNoHandle. Without a `pool`, it uses the heap's own.
  Handle allocate(int64_t bytes, BufferPool* pool = nullptr);
  void free(Handle handle) noexcept;
  bool is_empty() const { return live_tensors_ == 0; }

  // A handle for the application's buffer, until `unwrap`.
  Handle wrap(VkBuffer_T* buffer, int64_t bytes);
  void unwrap(Handle handle);
  // Where the application finds the bytes from `handle` to the end of its allocation.
  vulkan::Region expose(Handle handle);

  // From now on the allocation's bytes are only on the device, and an upload has arrived when it returns.
  void keep_off_host(Handle handle);

  // `from` may change as soon as this returns.
  void upload(Handle to, std::span<const std::byte> from);

  // Bytes that are staged on the host need only a memcpy. All the others are fetched in one submission.
  void download(std::span<const Download> downloads);
  void download(std::span<std::byte> to, Handle from);

  // For a whole allocation that nothing has used yet.
  void fill_zero(Handle handle);
  // As memmove. `from` may belong to another heap.
  void copy(Handle to, Handle from, int64_t bytes);

  // Gives back the idle buffers that are kept for the next run, staging included.
  void trim() noexcept;
  int64_t max_idle_tensor_bytes() const;

 private:
  friend class Transfers;

  std::shared_ptr<Allocation> find(Handle handle, int64_t bytes) const;

  vulkan::Device& device_;
  CopyQueue& copy_queue_;
  BufferPool tensors_;
  std::atomic<int64_t> live_tensors_ = 0;
};

}  // namespace pumice::runtime
