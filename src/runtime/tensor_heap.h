// The device memory that ORT allocates, and its copies to and from the host.
//
// ORT splits a run into uploads, a computation and downloads, yet each wait for the GPU costs as much as several
// kernels. So an upload only stages its bytes, the computation submits them along with a readback of the outputs
// (see transfers.h), and a download finds its bytes already on the host.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "runtime/buffer_pool.h"
#include "runtime/courier.h"
#include "runtime/handle.h"
#include "vulkan/device.h"

namespace pumice::runtime {

class Allocation;

// Thread-safe. A handle may point anywhere inside an allocation; a range that leaves it is rejected. Empty ranges
// need no handle.
class TensorHeap {
 public:
  struct Download {
    std::span<std::byte> to;
    Handle from = kNoHandle;
  };

  explicit TensorHeap(vulkan::Device& device);
  TensorHeap(const TensorHeap&) = delete;
  TensorHeap& operator=(const TensorHeap&) = delete;
  ~TensorHeap();

  // Rejects a handle that no heap holds.
  static TensorHeap& owner_of(Handle handle);

  // Padded to a multiple of 256 bytes. No bytes give kNoHandle.
  Handle allocate(int64_t bytes);
  void free(Handle handle) noexcept;

  // `from` may change as soon as this returns.
  void upload(Handle to, std::span<const std::byte> from);

  // A memcpy for bytes that are staged on the host. All the others share one submission.
  void download(std::span<const Download> downloads);
  void download(std::span<std::byte> to, Handle from);

  // As memmove. `from` may belong to another heap.
  void copy(Handle to, Handle from, int64_t bytes);

  // Gives back the idle buffers that are kept for the next run.
  void trim();

 private:
  friend class Transfers;

  std::shared_ptr<Allocation> find(Handle handle, int64_t bytes) const;

  BufferPool tensors_;
  BufferPool staging_;
  Courier courier_;
};

}  // namespace pumice::runtime
