// Gives ORT device memory from an adapter's tensor heap.
#pragma once

#include <cstddef>

#include "ep/ort.h"

namespace pumice::ep {

// How ORT names the memory of `vulkan::adapters()[adapter_index]`.
Owned<OrtMemoryInfo> make_memory_info(size_t adapter_index);

// The adapter whose memory that is, whoever made the description. It may be out of range.
size_t adapter_index_of(const OrtMemoryDevice* memory);
bool is_pumice_memory(const OrtMemoryDevice* memory);

// ORT makes one at registration, so it leaves the device alone until the first allocation.
class Allocator : public OrtAllocator {
 public:
  Allocator(size_t adapter_index, const OrtLogger& logger);

 private:
  void* allocate(size_t bytes) const noexcept;
  void release(void* data) const noexcept;

  size_t adapter_index_;
  Owned<OrtMemoryInfo> info_;
  const OrtLogger* logger_;
};

}  // namespace pumice::ep
