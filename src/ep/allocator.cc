#include "ep/allocator.h"

#include <exception>
#include <utility>

#include "base/error.h"
#include "runtime/gpu.h"
#include "vulkan/adapter.h"

namespace pumice::ep {
namespace {

// With any other values, Python's bind_output(name, "gpu", id) finds no allocator.
constexpr uint32_t kVendorId = 0;
constexpr size_t kAlignment = 0;

thread_local std::exception_ptr latest_failure;
thread_local std::weak_ptr<engine::Session> payer;

// Another provider may have made `memory`, so the index may be out of range.
size_t adapter_index_of(const OrtMemoryDevice* memory) { return ep_api().MemoryDevice_GetDeviceId(memory); }

}  // namespace

Owned<OrtMemoryInfo> make_memory_info(size_t adapter_index) {
  return Owned<OrtMemoryInfo>(get<OrtMemoryInfo*>(api().CreateMemoryInfo_V2, "Pumice", OrtMemoryInfoDeviceType_GPU,
                                                  kVendorId, static_cast<int32_t>(adapter_index),
                                                  OrtDeviceMemoryType_DEFAULT, kAlignment, OrtDeviceAllocator));
}

size_t memory_id_of(const OrtMemoryInfo* memory) {
  return adapter_index_of(ep_api().MemoryInfo_GetMemoryDevice(memory));
}

bool is_pumice_memory(const OrtMemoryDevice* memory) {
  return ep_api().MemoryDevice_GetDeviceType(memory) == OrtMemoryInfoDeviceType_GPU &&
         ep_api().MemoryDevice_GetMemoryType(memory) == OrtDeviceMemoryType_DEFAULT &&
         ep_api().MemoryDevice_GetVendorId(memory) == kVendorId && adapter_index_of(memory) < vulkan::adapters().size();
}

void fail_for_null_tensor(size_t bytes) {
  if (latest_failure) std::rethrow_exception(latest_failure);
  fail(Fault::kOutOfMemory, "Pumice could not allocate {} bytes of GPU memory for a tensor", bytes);
}

std::weak_ptr<engine::Session> charge_this_thread_to(std::weak_ptr<engine::Session> session) noexcept {
  return std::exchange(payer, std::move(session));
}

Allocator::Allocator(const OrtMemoryInfo* memory, const OrtLogger& logger,
                     const std::shared_ptr<engine::Session>& session, size_t adapter, bool zeroes)
    : Allocator(memory, logger) {
  adapter_index_ = [adapter] { return adapter; };
  zeroes_ = zeroes;
  session_ = session;
  gpu_ = session->memory().shared_gpu();
}

Allocator::Allocator(const OrtMemoryInfo* memory, const OrtLogger& logger, std::function<size_t()> choose)
    : Allocator(memory, logger) {
  adapter_index_ = std::move(choose);
  zeroes_ = true;
}

// The session trimmed the pool as it closed, but tensors that outlived it have returned their buffers since.
Allocator::~Allocator() {
  if (const auto gpu = gpu_.lock(); gpu && !vulkan::is_forked()) gpu->heap().trim();
}

Allocator::Allocator(const OrtMemoryInfo* memory, const OrtLogger& logger)
    : OrtAllocator{},
      adapter_index_([id = memory_id_of(memory)] { return id; }),
      info_(make_memory_info(memory_id_of(memory))),
      logger_(&logger) {
  version = kApiVersion;
  Alloc = [](OrtAllocator* self, size_t bytes) { return entered<Allocator>(self).allocate(bytes); };
  Reserve = Alloc;
  Free = [](OrtAllocator* self, void* data) { entered<Allocator>(self).release(data); };
  Info = [](const OrtAllocator* self) -> const OrtMemoryInfo* { return entered<const Allocator>(self).info_.get(); };
}

std::shared_ptr<engine::Session> Allocator::paying_session() const {
  if (auto own = session_.lock()) return own;
  const auto session = payer.lock();
  return session && session->memory().shared_gpu() == runtime::Gpu::shared(adapter_index_()) ? session : nullptr;
}

void* Allocator::allocate(size_t bytes) const noexcept {
  std::shared_ptr<engine::Session> session;
  try {
    vulkan::require_unforked();
    const auto size = static_cast<int64_t>(bytes);
    session = paying_session();
    const auto gpu = session ? session->memory().shared_gpu() : runtime::Gpu::shared(adapter_index_());
    const runtime::Handle handle = session ? session->memory().allocate(size) : gpu->heap().allocate(size);
    try {
      // What ORT allocates during a run, it also fills.
      if (zeroes_ && payer.expired()) gpu->heap().fill_zero(handle);
    } catch (const std::exception&) {
      gpu->heap().free(handle);
      throw;
    }
    return reinterpret_cast<void*>(handle);
  } catch (const std::exception& error) {
    latest_failure = std::current_exception();
    // In a session, the run reports it.
    log(*logger_, session ? ORT_LOGGING_LEVEL_INFO : ORT_LOGGING_LEVEL_ERROR, error.what());
    return nullptr;
  }
}

void Allocator::release(void* data) const noexcept {
  if (data == nullptr || vulkan::is_forked()) return;
  try {
    // The adapter has a new heap if its device was lost since the allocation.
    const auto handle = reinterpret_cast<runtime::Handle>(data);
    runtime::TensorHeap::owner_of(handle).free(handle);
  } catch (const std::exception& error) {
    log(*logger_, ORT_LOGGING_LEVEL_ERROR, error.what());
  }
}

}  // namespace pumice::ep
