#include "vulkan/device.h"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <mutex>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/platform.h"
#include "base/stats.h"
#include "vulkan/commands.h"
#include "vulkan/context.h"
#include "vulkan/external_device.h"
#include "vulkan/guard_bytes.h"
#include "vulkan/query/features.h"

namespace pumice::vulkan {
namespace {

// How long a wait polls the fence before it sleeps. Waking up takes 30 to 50 microseconds, which is under 1% of any
// longer wait.
constexpr std::chrono::milliseconds kSpinTime(8);

VkResult sleep_on(const Context& context, VkFence fence) {
  return context.vk.vkWaitForFences(context.device, 1, &fence, VK_TRUE, UINT64_MAX);
}

VkResult spin_on(const Context& context, VkFence fence, std::chrono::steady_clock::time_point deadline) {
  while (std::chrono::steady_clock::now() < deadline) {
    const VkResult status = context.vk.vkGetFenceStatus(context.device, fence);
    if (status != VK_NOT_READY) return status;
    platform::relax_cpu();
  }
  return sleep_on(context, fence);
}

VkResult wait_on(const Context& context, VkFence fence, std::optional<bool> spin) {
  using Clock = std::chrono::steady_clock;
  // A software driver needs the core that polling would take, and an integrated GPU the power.
  const bool shares_processor =
      context.adapter.kind == Adapter::Kind::kSoftware || context.adapter.profile.unified_memory;
  if (!spin.value_or(!shares_processor)) return sleep_on(context, fence);
  return spin_on(context, fence, spin ? Clock::time_point::max() : Clock::now() + kSpinTime);
}

// What the physical device can do, limited to the features that the application has enabled.
Capabilities capabilities_of(const ExternalDevice& external) {
  Capabilities device(external.instance, external.physical_device);
  device.features = features_enabled_by(*external.create_info);
  if (!device.features.matrix.cooperativeMatrix) device.matrices.clear();
  if (device.features.v12.vulkanMemoryModel && !device.features.v12.vulkanMemoryModelDeviceScope) {
    fail(Fault::kUnsupported, "a device with vulkanMemoryModel also needs vulkanMemoryModelDeviceScope");
  }
  if (device.v10.apiVersion >= kApiVersion &&
      (external.queue_family >= device.families.size() ||
       (device.families[external.queue_family].queueFlags & VK_QUEUE_COMPUTE_BIT) == 0)) {
    reject("{} has no compute queue in family {}", device.v10.deviceName, external.queue_family);
  }
  return device;
}

}  // namespace

Device::Device(const Adapter& adapter, std::function<void()> drop_caches)
    : context_(std::make_unique<Context>(Instance::get(), adapter)), drop_caches_(std::move(drop_caches)) {
  context_->open();
}

Device::Device(const ExternalDevice& external, std::function<void()> drop_caches)
    : drop_caches_(std::move(drop_caches)) {
  const Capabilities capabilities = capabilities_of(external);
  context_ = std::make_unique<Context>(external.instance, usable_adapter(capabilities));
  context_->open_external(external, capabilities);
}

Device::~Device() = default;

const Adapter& Device::adapter() const { return context_->adapter; }

const DeviceProfile& Device::profile() const { return context_->adapter.profile; }

bool Device::lost() const { return context_->lost; }

void Device::require_usable() const { context_->require_usable(); }

bool Device::is_external() const { return context_->is_external; }

bool Device::has_transfer_queue() const { return context_->transfer.handle != VK_NULL_HANDLE; }

std::mutex& Device::queue_mutex() { return context_->compute.mutex; }

TimelinePoint Device::submit(std::span<const CommandBuffer* const> commands, Fence& fence) {
  context_->require_usable();
  ensure(!fence.busy_, "a fence serves one submission at a time");

  // The fence is reset here and not after the wait, where it would delay a finished result.
  VkFence fence_handle = fence.fence_.get();
  context_->check(context_->vk.vkResetFences(context_->device, 1, &fence_handle), "reset a fence");

  std::vector<VkCommandBuffer> handles(commands.size());
  std::ranges::transform(commands, handles.begin(), &CommandBuffer::handle);
  if (context_->is_external) {
    handles.insert(handles.begin(), context_->interop_barrier);
    handles.push_back(context_->interop_barrier);
  }
  const VkSubmitInfo info{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                          .commandBufferCount = static_cast<uint32_t>(handles.size()),
                          .pCommandBuffers = handles.data()};
  Queue& queue = commands.front()->queue() == QueueKind::kTransfer ? context_->transfer : context_->compute;
  const std::scoped_lock lock(queue.mutex);
  context_->check(context_->vk.vkQueueSubmit(queue.handle, 1, &info, fence_handle), "submit work");
  fence.busy_ = true;
  ++stats().submits;
  return ++queue.submitted;
}

Fence::Fence(Device& device, std::optional<bool> spin)
    : context_(&device.context()),
      fence_(context_->create(context_->vk.vkCreateFence, {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO},
                              "create a fence")),
      spin_(spin) {}

Fence::~Fence() {
  if (busy_ && !is_forked()) sleep_on(*context_, fence_.get());
}

void Fence::wait() {
  if (!busy_) return;
  require_unforked();
  ++stats().waits;
  VkResult result = wait_on(*context_, fence_.get(), spin_);
  // A wait can fail for lack of memory while the GPU is still working. It is tried once more. If that fails too, the
  // device counts as lost, so that the buffers which the work may still write are never used again.
  if (result != VK_SUCCESS && result != VK_ERROR_DEVICE_LOST) result = sleep_on(*context_, fence_.get());
  busy_ = false;
  if (result != VK_SUCCESS) context_->check(VK_ERROR_DEVICE_LOST, "finish its work");
  context_->require_usable();  // A lost device may signal a fence without having done the work.
  if (guard_bytes() > 0) check_guard_bytes();
}

bool Fence::poll() noexcept {
  if (busy_ && !is_forked()) {
    busy_ = context_->vk.vkGetFenceStatus(context_->device, fence_.get()) != VK_SUCCESS;
  }
  return !busy_;
}

}  // namespace pumice::vulkan
