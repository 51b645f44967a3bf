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

namespace pumice::vulkan {
namespace {

// Being woken costs 30 to 50 us, which is under 1% of a wait longer than this.
constexpr std::chrono::milliseconds kSpinTime(8);

VkResult sleep_on(const Context& context, VkFence fence) {
  return context.vk.vkWaitForFences(context.device, 1, &fence, VK_TRUE, UINT64_MAX);
}

VkResult spin_on(const Context& context, VkFence fence) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  while (std::chrono::steady_clock::now() < deadline) {
    const VkResult status = context.vk.vkGetFenceStatus(context.device, fence);
    if (status != VK_NOT_READY) return status;
    platform::relax_cpu();
  }
  return sleep_on(context, fence);
}

}  // namespace

Device::Device(const Adapter& adapter) : context_(std::make_unique<Context>(adapter)) { context_->open(); }

Device::~Device() = default;

const Adapter& Device::adapter() const { return context_->adapter; }

const DeviceProfile& Device::profile() const { return context_->adapter.profile; }

bool Device::lost() const { return context_->lost; }

void Device::submit(std::span<const CommandBuffer* const> commands, Fence& fence) {
  context_->require_usable();
  ensure(!fence.busy_, "a fence serves one submission at a time");

  // Here and not after the wait, where a result is waiting to be delivered.
  VkFence fence_handle = fence.fence_.get();
  context_->check(context_->vk.vkResetFences(context_->device, 1, &fence_handle), "reset a fence");

  std::vector<VkCommandBuffer> handles(commands.size());
  std::ranges::transform(commands, handles.begin(), &CommandBuffer::handle);
  const VkSubmitInfo info{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                          .commandBufferCount = static_cast<uint32_t>(handles.size()),
                          .pCommandBuffers = handles.data()};
  const std::scoped_lock lock(context_->queue_mutex);
  context_->check(context_->vk.vkQueueSubmit(context_->queue, 1, &info, fence_handle), "submit work");
  fence.busy_ = true;
  ++stats().submits;
}

Fence::Fence(Device& device)
    : context_(&device.context()),
      fence_(context_->create(context_->vk.vkCreateFence, {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO},
                              "create a fence")) {}

Fence::Fence(Fence&& other) noexcept
    : context_(other.context_), fence_(std::move(other.fence_)), busy_(std::exchange(other.busy_, false)) {}

Fence::~Fence() {
  if (busy_ && !context_->inherited()) sleep_on(*context_, fence_.get());
}

void Fence::wait() {
  if (!busy_) return;
  if (context_->inherited()) context_->require_usable();
  ++stats().waits;
  // A software driver needs the core that a spin would take.
  const bool software = context_->adapter.kind == Adapter::Kind::kSoftware;
  const VkResult result = software ? sleep_on(*context_, fence_.get()) : spin_on(*context_, fence_.get());
  busy_ = false;
  context_->check(result, "finish its work");
  context_->require_usable();  // A lost device may signal a fence without having done the work.
}

bool Fence::poll() noexcept {
  if (busy_ && !context_->inherited()) {
    busy_ = context_->vk.vkGetFenceStatus(context_->device, fence_.get()) != VK_SUCCESS;
  }
  return !busy_;
}

}  // namespace pumice::vulkan
