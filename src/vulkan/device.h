// An open GPU with its queues, and the fence that tells when a submission has finished.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>

#include "hardware/device_profile.h"
#include "vulkan/adapter.h"
#include "vulkan/fork.h"
#include "vulkan/owned.h"

namespace pumice::vulkan {

class CommandBuffer;
class Fence;
struct ExternalDevice;

enum class QueueKind : uint8_t {
  kCompute,
  kTransfer,  // A DMA engine's. It only copies, and does so while the compute queue works.
};

// The number of a submission on its queue, from 1. A queue that has passed one point has passed all before it.
using TimelinePoint = uint64_t;

// Thread-safe. It must outlive everything that is made from it.
class Device {
 public:
  // When memory runs out, `drop_caches` is called to free some, and the allocation is tried once more.
  explicit Device(const Adapter& adapter, std::function<void()> drop_caches = [] {});
  // Uses the application's device. The profile then has only the features that the application has enabled.
  Device(const ExternalDevice& external, std::function<void()> drop_caches);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  const Adapter& adapter() const;
  const DeviceProfile& profile() const;

  // True once the driver has reported the device lost. Every later submission fails.
  bool lost() const;
  // Fails if it is lost, or this is a forked child.
  void require_usable() const;

  bool is_external() const;
  bool has_transfer_queue() const;  // Never on the application's device.
  std::mutex& queue_mutex();        // Of the compute queue.
  void drop_caches() const { drop_caches_(); }

  // Submits to the queue that `commands` were made for. `fence` must be idle. A queue's submissions start in order, so
  // a barrier in one also holds back those that follow.
  TimelinePoint submit(std::span<const CommandBuffer* const> commands, Fence& fence);

  const Context& context() const { return *context_; }  // Opaque outside this folder.

 private:
  std::unique_ptr<Context> context_;
  std::function<void()> drop_caches_;
};

// A fence is busy from a submission until `wait` or `poll` sees that finish. Destroying a busy fence waits for it. So
// declare a fence after the objects that its submissions use, and it will be destroyed before them.
class Fence {
 public:
  // `spin` says whether `wait` polls the fence in a busy loop or sleeps. If unset, a discrete GPU's is polled briefly
  // before the wait sleeps.
  explicit Fence(Device& device, std::optional<bool> spin = std::nullopt);
  Fence(const Fence&) = delete;
  Fence& operator=(const Fence&) = delete;
  ~Fence();

  // Leaves the fence idle, and returns at once if it already is. A lost device is an error.
  void wait();

  // True if the fence is now idle. Never blocks, and leaves errors for `wait` to report.
  bool poll() noexcept;

 private:
  friend class Device;

  const Context* context_;
  Owned<VkFence_T> fence_;
  std::optional<bool> spin_;
  bool busy_ = false;
};

}  // namespace pumice::vulkan
