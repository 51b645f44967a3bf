// One run's use of the tensor heap: the uploads that its inputs still need, and the readbacks of its outputs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "runtime/memory/allocation.h"
#include "runtime/memory/range_map.h"
#include "runtime/memory/tensor_heap.h"
#include "vulkan/commands.h"

namespace pumice::runtime {

// A run names its tensors with `read` and `write`, in any order, and submits
//
//   record_uploads, a full barrier, its kernels, a full barrier, record_downloads, a full barrier.
//
// It ends with `finish` or `abandon`, when none of that is in flight. Only then does the heap's view of the tensors
// change. The object then serves the next run, on one thread at a time.
class Transfers {
 public:
  explicit Transfers(TensorHeap& heap) : heap_(heap) {}
  Transfers(const Transfers&) = delete;
  Transfers& operator=(const Transfers&) = delete;
  ~Transfers() { abandon(); }

  // Names an input. If its upload is still pending, this run makes it.
  vulkan::Region read(Handle handle, int64_t bytes);

  // Names an output. Plans a readback if `hint`, which may be null, says that the host fetched it last time. A run that
  // leaves some of these bytes as they were must `read` them too.
  vulkan::Region write(Handle handle, int64_t bytes, const std::shared_ptr<FetchHint>& hint);

  // Copies part of the run's work to an output, before that is read back.
  void copy_afterwards(vulkan::Region output, vulkan::Region from) { copies_.emplace_back(output, from); }

  bool has_uploads() const { return !uploads_.empty(); }
  bool has_downloads() const;

  // With no barriers before or after.
  void record_uploads(vulkan::CommandBuffer& commands);
  void record_downloads(vulkan::CommandBuffer& commands);

  // The run has completed: its uploads are done, and its readbacks now answer downloads.
  void finish();

  // The run failed or was never submitted: its uploads stay pending.
  void abandon() noexcept;

 private:
  struct Upload {
    std::shared_ptr<Allocation> allocation;
    HostCopy source;
  };

  struct Output {
    std::shared_ptr<Allocation> allocation;
    Range range;
    std::shared_ptr<FetchHint> hint;
    PooledBuffer readback;  // Null if none is planned.
  };

  void clear() noexcept;

  TensorHeap& heap_;
  RangeMap<Upload> uploads_;  // A map, so that inputs that overlap are uploaded once.
  std::vector<Output> outputs_;
  std::vector<std::pair<vulkan::Region, vulkan::Region>> copies_;  // To and from.
  bool uploads_recorded_ = true;
  bool downloads_recorded_ = true;
};

}  // namespace pumice::runtime
