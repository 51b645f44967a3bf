#include "ep/allocator.h"

#include <exception>

#include "runtime/gpu.h"
#include "vulkan/adapter.h"

namespace pumice::ep {
namespace {

// With any other values, Python's bind_output(name, "gpu", id) finds no allocator.
constexpr uint32_t kVendorId = 0;
constexpr size_t kAlignment = 0;

}  // namespace

Owned<OrtMemoryInfo> make_memory_info(size_t adapter_index) {
  return Owned<OrtMemoryInfo>(get<OrtMemoryInfo*>(api().CreateMemoryInfo_V2, "Pumice", OrtMemoryInfoDeviceType_GPU,
                                                  kVendorId, static_cast<int32_t>(adapter_index),
                                                  OrtDeviceMemoryType_DEFAULT, kAlignment, OrtDeviceAllocator));
}

size_t adapter_index_of(const OrtMemoryDevice* memory) { return ep_api().MemoryDevice_GetDeviceId(memory); }

bool is_pumice_memory(const OrtMemoryDevice* memory) {
  return ep_api().MemoryDevice_GetDeviceType(memory) == OrtMemoryInfoDeviceType_GPU &&
         ep_api().MemoryDevice_GetMemoryType(memory) == OrtDeviceMemoryType_DEFAULT &&
         ep_api().MemoryDevice_GetVendorId(memory) == kVendorId && adapter_index_of(memory) < vulkan::adapters().size();
}

Allocator::Allocator(size_t adapter_index, const OrtLogger& logger)
    : OrtAllocator{}, adapter_index_(adapter_index), info_(make_memory_info(adapter_index)), logger_(&logger) {
  version = kApiVersion;
  Alloc = [](OrtAllocator* self, size_t bytes) { return static_cast<Allocator*>(self)->allocate(bytes); };
  Reserve = Alloc;
  Free = [](OrtAllocator* self, void* data) { static_cast<Allocator*>(self)->release(data); };
  Info = [](const OrtAllocator* self) -> const OrtMemoryInfo* {
    return static_cast<const Allocator*>(self)->info_.get();
  };
}

void* Allocator::allocate(size_t bytes) const noexcept {
  try {
    return reinterpret_cast<void*>(runtime::Gpu::shared(adapter_index_)->heap().allocate(static_cast<int64_t>(bytes)));
  } catch (const std::exception& error) {
    log(*logger_, ORT_LOGGING_LEVEL_ERROR, error.what());
    return nullptr;
  }
}

void Allocator::release(void* data) const noexcept {
  if (data == nullptr) return;
  try {
    // The adapter has a new heap if its device was lost since the allocation.
    const auto handle = reinterpret_cast<runtime::Handle>(data);
    runtime::TensorHeap::owner_of(handle).free(handle);
  } catch (const std::exception& error) {
    log(*logger_, ORT_LOGGING_LEVEL_ERROR, error.what());
  }
}

}  // namespace pumice::ep
