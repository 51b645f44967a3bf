#include "ep/data_transfer.h"

#include <vector>

#include "base/error.h"
#include "ep/allocator.h"
#include "ep/ort_tensor.h"
#include "runtime/memory/tensor_heap.h"

namespace pumice::ep {
namespace {

using runtime::Handle;
using runtime::TensorHeap;

thread_local uint64_t offers = 0;

// Gathers consecutive downloads from one heap, so that they share a submission and a wait.
class DownloadBatch {
 public:
  void add(std::span<std::byte> to, Handle from) {
    TensorHeap* heap = &TensorHeap::owner_of(from);
    if (heap != heap_) finish();
    heap_ = heap;
    downloads_.push_back({to, from});
  }

  void finish() {
    if (!downloads_.empty()) heap_->download(downloads_);
    downloads_.clear();
  }

 private:
  TensorHeap* heap_ = nullptr;
  std::vector<TensorHeap::Download> downloads_;
};

void copy_tensor(const OrtValue* source, OrtValue* target, DownloadBatch& batch) {
  if (header_of(source).type == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) {
    fail(Fault::kUnsupported, "a tensor of strings cannot be in GPU memory");
  }
  const size_t bytes = byte_size_of(source);
  if (bytes != byte_size_of(target))
    reject("cannot copy a tensor of {} bytes to one of {}", bytes, byte_size_of(target));
  if (bytes == 0) return;

  if (is_on_host(target)) return batch.add(writable_host_bytes_of(target), handle_of(source));
  batch.finish();  // This copy may overwrite what the batch reads.
  const Handle to = handle_of(target);
  if (is_on_host(source)) return TensorHeap::owner_of(to).upload(to, host_bytes_of(source));
  TensorHeap::owner_of(to).copy(to, handle_of(source), static_cast<int64_t>(bytes));
}

struct DataTransfer : OrtDataTransferImpl, Hosted {};

bool ORT_API_CALL can_copy(const OrtDataTransferImpl* self, const OrtMemoryDevice* from,
                           const OrtMemoryDevice* to) noexcept {
  entered<const DataTransfer>(self);
  ++offers;
  if (is_pumice_memory(from)) return is_pumice_memory(to) || is_host(to);
  return is_host(from) && is_pumice_memory(to);
}

OrtStatus* ORT_API_CALL copy_tensors(OrtDataTransferImpl* self, const OrtValue** sources, OrtValue** targets,
                                     OrtSyncStream** /*streams*/, size_t count) noexcept {
  entered<DataTransfer>(self);
  return catch_to_status([&] {
    vulkan::require_unforked();
    DownloadBatch batch;
    for (size_t i = 0; i < count; ++i) copy_tensor(sources[i], targets[i], batch);
    batch.finish();
  });
}

}  // namespace

OrtDataTransferImpl* make_data_transfer() {
  return new DataTransfer{
      {.ort_version_supported = kApiVersion,
       .Release = [](OrtDataTransferImpl* self) noexcept { delete static_cast<DataTransfer*>(self); },
       .CanCopy = can_copy,
       .CopyTensors = copy_tensors}};
}

uint64_t copies_offered() { return offers; }

}  // namespace pumice::ep
