// All that one run needs to itself: working memory, command buffers and a fence. Threads borrow frames from a pool, and
// so share nothing but the queues.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/lru_cache.h"
#include "base/options.h"
#include "program/plan.h"
#include "runtime/execution/recording.h"
#include "runtime/gpu.h"
#include "runtime/memory/budget.h"
#include "runtime/memory/transfers.h"

namespace pumice::runtime {

// What a cache of plans, or of their recordings, may hold.
constexpr size_t kCachedPlans = 256;
constexpr size_t kCachedDispatches = size_t{1} << 18;

// A frame knows a plan's recording by the plan's address, so one plan must always come with the same resources.
using PlanPtr = std::shared_ptr<const program::Plan>;

// Gives the plan that the next run will probably want, or null. It is called while the GPU works, when the host would
// otherwise only wait, and must not throw.
using NextPlan = std::function<PlanPtr()>;

// A run that is ready to be submitted.
struct PendingRun {
  PlacedPlan placed;
  const vulkan::CommandBuffer* before = nullptr;
  const vulkan::CommandBuffer* after = nullptr;  // Null if there is nothing to read back.
};

class Frame {
 public:
  // `profile` must outlive it.
  Frame(Gpu& gpu, Budget& budget, const DeviceProfile& profile, const Options& options);

  // Name the run's inputs and outputs here before `run`.
  Transfers& transfers() { return transfers_; }

  // Records the plan, unless that has been done recently.
  const Recording& prepare(const PlanPtr& plan, const Resources& resources);
  // Runs the uploads, the plan and the readbacks, with one submission and one wait for each part of the recording.
  // A small plan may share those with other threads' runs. Throws DoesNotFitHalf if a range check fails.
  void run(const PlanPtr& plan, const Resources& resources, AddressTable table, const NextPlan& next = {});
  // The same with the dispatches one at a time. Returns the microseconds from the start of the first to the end of
  // each.
  std::vector<double> run_timed(const program::Plan& plan, const Resources& resources, AddressTable table);
  // Repeats a plan on the inputs and outputs of the last run. Returns the median microseconds of each dispatch.
  std::vector<double> benchmark(const program::Plan& plan, const Resources& resources, AddressTable table,
                                std::chrono::milliseconds warm_up);

 private:
  struct Recorded {
    PlanPtr plan;  // Held so that no other plan gets its address.
    Recording recording;
  };

  void make_room_for(const program::Plan& plan);
  Recording record(const program::Plan& plan, const Resources& resources, Recording spare,
                   vulkan::Timestamps* timestamps);
  PlacedPlan placed(const program::Plan& plan, const Resources& resources) const;
  void record_ahead(const PlanPtr& next, const program::Plan& running, const Resources& resources);
  void record_before(const PlacedPlan& placed, AddressTable table);
  bool record_after(const program::Plan& plan);  // False if there is nothing to read back.
  enum class Company : bool { kAlone, kWithOthers };
  void submit(const program::Plan& plan, const Resources& resources, const Recording& recording, AddressTable table,
              Company company = Company::kAlone, const std::function<void()>& meanwhile = {});
  void execute(std::span<const PendingRun* const> runs, const Recording& recording,
               const std::function<void()>& meanwhile = {});
  const Recording& record_together(std::span<const PendingRun* const> runs);
  void check_guard_bytes(const program::Plan& plan) const;

  vulkan::Device& device_;
  CopyQueue& copy_queue_;
  Batcher& batcher_;
  Budget& budget_;
  const DeviceProfile& profile_;
  // Recordings hold the addresses of these two, so they are dropped when either grows.
  Budget::Buffer arena_;
  Budget::Buffer counters_;
  bool counters_are_zero_ = false;
  vulkan::Buffer fault_record_;
  // The host's copy of the flags. Shaders raise them in the arena, since too many threads do so to cross the bus.
  std::optional<vulkan::Buffer> range_flags_;
  Transfers transfers_;
  vulkan::CommandPool pool_;
  // What is submitted around a plan's recording. These differ from run to run.
  vulkan::CommandBuffer before_;
  vulkan::CommandBuffer after_;
  LruCache<const program::Plan*, Recorded> recordings_;
  Recording spare_;     // For the next new plan to be recorded over. It is never submitted as it is.
  Recording of_batch_;  // Made anew for each batch that this frame leads, while the one before it runs.
  vulkan::Fence fence_;
};

}  // namespace pumice::runtime
