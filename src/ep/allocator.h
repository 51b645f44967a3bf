// Gives ORT device memory from an adapter's tensor heap.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include "engine/session.h"
#include "ep/ort.h"

namespace pumice::ep {

// How ORT names the memory of `vulkan::adapters()[adapter_index]`.
Owned<OrtMemoryInfo> make_memory_info(size_t adapter_index);

// What make_memory_info was given.
size_t memory_id_of(const OrtMemoryInfo* memory);

bool is_pumice_memory(const OrtMemoryDevice* memory);

// An allocator can only fail by returning null, and ORT does not always check. Whoever later meets the null pointer
// calls this, which throws the error of this thread's latest failed allocation.
[[noreturn]] void fail_for_null_tensor(size_t bytes);

// With `session.use_env_allocators`, ORT takes a session's tensors from the allocator for tensors outside any session.
// After this call, that allocator counts this thread's allocations against the memory limit of `session`. Returns the
// session that was charged before.
std::weak_ptr<engine::Session> charge_this_thread_to(std::weak_ptr<engine::Session> session) noexcept;

class Allocator : public OrtAllocator, public Hosted {
 public:
  // For tensors outside any ORT session. ORT makes one at registration, so it leaves the device alone until asked.
  Allocator(const OrtMemoryInfo* memory, const OrtLogger& logger);
  // For a stand-in's, which are zeroed, and are on the adapter that `choose` gives when they are allocated.
  Allocator(const OrtMemoryInfo* memory, const OrtLogger& logger, std::function<size_t()> choose);
  // For one session's tensors. It lives as long as any of them, which may be longer than the session. With `zeroes`,
  // those that are allocated outside a run start as zeros.
  Allocator(const OrtMemoryInfo* memory, const OrtLogger& logger, const std::shared_ptr<engine::Session>& session,
            size_t adapter, bool zeroes);
  Allocator(const Allocator&) = delete;
  Allocator& operator=(const Allocator&) = delete;
  ~Allocator();

 private:
  std::shared_ptr<engine::Session> paying_session() const;
  void* allocate(size_t bytes) const noexcept;
  void release(void* data) const noexcept;

  std::function<size_t()> adapter_index_;
  bool zeroes_ = false;
  Owned<OrtMemoryInfo> info_;
  const OrtLogger* logger_;
  std::weak_ptr<engine::Session> session_;
  std::weak_ptr<runtime::Gpu> gpu_;  // The session's.
};

}  // namespace pumice::ep
