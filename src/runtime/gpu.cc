#include "runtime/gpu.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/error.h"
#include "runtime/session_memory.h"
#include "vulkan/query/mma_probe.h"

namespace pumice::runtime {
namespace {

struct Opened {
  std::mutex mutex;
  std::map<size_t, std::shared_ptr<Gpu>> current;  // By adapter.
  std::vector<std::shared_ptr<Gpu>> lost;          // They stay while ORT holds their sessions or tensors.
};

Opened& opened() {
  vulkan::require_unforked();  // The mutex may have been held by a thread that the child lacks.
  static Opened& gpus = *new Opened;
  return gpus;
}

bool is_attached(const std::shared_ptr<Gpu>& gpu) { return gpu && gpu->device().is_external(); }

void require_attached(const std::shared_ptr<Gpu>& gpu, size_t adapter_index) {
  if (!is_attached(gpu)) reject("no device is attached as device_id {}", adapter_index);
}

// The caller holds the mutex, so no new user can appear.
bool is_idle(const std::shared_ptr<Gpu>& gpu) { return gpu.use_count() == 1 && gpu->heap().is_empty(); }

void require_idle(const std::shared_ptr<Gpu>& gpu) {
  if (is_idle(gpu)) return;
  reject("{} is in use: first release its sessions and tensors, and unwrap its buffers", gpu->device().profile().name);
}

}  // namespace

std::shared_ptr<Gpu> Gpu::shared(size_t adapter_index) {
  const std::vector<vulkan::Adapter>& adapters = vulkan::adapters();
  if (adapters.empty()) fail(Fault::kDevice, "{}", vulkan::why_no_adapter());
  if (adapter_index >= adapters.size()) {
    reject("there is no GPU {}; they are numbered from 0 to {}", adapter_index, adapters.size() - 1);
  }

  const std::scoped_lock lock(opened().mutex);
  std::shared_ptr<Gpu>& gpu = opened().current[adapter_index];
  // A lost device is replaced, unless it is the application's.
  if (gpu && gpu->device().lost() && !is_attached(gpu)) {
    gpu->drop_caches();
    opened().lost.push_back(std::move(gpu));
  }
  std::erase_if(opened().lost, is_idle);  // A driver allows a process only so many devices.
  if (!gpu) gpu = std::make_shared<Gpu>(adapters[adapter_index]);
  return gpu;
}

size_t Gpu::attach(const vulkan::ExternalDevice& external) {
  const std::scoped_lock lock(opened().mutex);
  auto attached = std::make_shared<Gpu>(external);
  const std::vector<vulkan::Adapter>& adapters = vulkan::adapters();
  const auto adapter = std::ranges::find(adapters, attached->device().adapter().uuid, &vulkan::Adapter::uuid);
  if (adapter == adapters.end()) {
    fail(Fault::kDevice, "{} is not among Pumice's devices. {}", attached->device().profile().name,
         vulkan::why_no_adapter());
  }

  const auto index = static_cast<size_t>(adapter - adapters.begin());
  std::shared_ptr<Gpu>& gpu = opened().current[index];
  if (is_attached(gpu)) reject("a device is attached as device_id {} already", index);
  if (gpu) require_idle(gpu);
  gpu = std::move(attached);
  return index;
}

std::shared_ptr<Gpu> Gpu::attached(size_t adapter_index) {
  const std::scoped_lock lock(opened().mutex);
  std::shared_ptr<Gpu> gpu = opened().current[adapter_index];
  require_attached(gpu, adapter_index);
  return gpu;
}

void Gpu::detach(size_t adapter_index) {
  const std::scoped_lock lock(opened().mutex);
  std::shared_ptr<Gpu>& gpu = opened().current[adapter_index];
  require_attached(gpu, adapter_index);
  require_idle(gpu);
  gpu.reset();
}

const DeviceProfile& Gpu::profile() {
  const std::scoped_lock lock(profile_mutex_);
  if (!profile_) profile_ = vulkan::probed_profile(device_);
  return *profile_;
}

void Gpu::add_session(SessionMemory& session) {
  const std::scoped_lock lock(sessions_mutex_);
  sessions_.push_back(&session);
}

void Gpu::remove_session(SessionMemory& session) noexcept {
  const std::scoped_lock lock(sessions_mutex_);
  std::erase(sessions_, &session);
}

void Gpu::drop_caches() noexcept {
  heap_.trim();
  const std::scoped_lock lock(sessions_mutex_);
  for (SessionMemory* session : sessions_) session->drop_caches();
}

}  // namespace pumice::runtime
