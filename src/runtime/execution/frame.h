// All that one run needs to itself. Threads borrow frames from a pool, and so share nothing but the queue.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/lru_cache.h"
#include "engine/plan.h"
#include "runtime/execution/recording.h"
#include "runtime/memory/budget.h"
#include "runtime/memory/transfers.h"

namespace pumice::runtime {

class Frame {
 public:
  Frame(Gpu& gpu, Budget& budget, const Options& options);

  // Name the run's inputs and outputs here before `run`.
  Transfers& transfers() { return transfers_; }

  // Records the plan, unless it has been recently.
  const Recording& prepare(const std::shared_ptr<const Plan>& plan);
  // The uploads, the plan and the readbacks, in one submission and one wait for each part of the recording. `table` has
  // an address for each of the plan's. Throws DoesNotFitHalf if a range check fails.
  void run(const std::shared_ptr<const Plan>& plan, std::span<const uint64_t> table);
  // The same with the steps one after another. Returns the microseconds from the start of the first to the end of each.
  std::vector<double> run_timed(const Plan& plan, std::span<const uint64_t> table);
  // The median microseconds of each step, run alone, on the inputs and outputs of the last run.
  std::vector<double> time_steps(const Plan& plan, std::span<const uint64_t> table, std::chrono::milliseconds warm_up);

 private:
  struct Recorded {
    std::shared_ptr<const Plan> plan;
    Recording recording;
  };

  void make_room_for(const Plan& plan);
  Recording record(const Plan& plan, Recording spare, vulkan::Timestamps* timestamps);
  void check_arena_guards(const Plan& plan) const;
  void submit(const Plan& plan, const Recording& recording, std::span<const uint64_t> table);

  vulkan::Device& device_;
  Budget& budget_;
  // Recordings hold the addresses of these two, so they are dropped when either grows.
  Budget::Buffer arena_;
  Budget::Buffer counters_;
  bool counters_are_zero_ = false;
  vulkan::Buffer fault_record_;
  std::optional<vulkan::Buffer> range_flags_;  // On the host. Too many threads raise them to do so across the bus.
  std::vector<std::byte> header_;              // What the arena starts with.
  Transfers transfers_;
  vulkan::CommandPool pool_;
  vulkan::CommandBuffer before_;
  vulkan::CommandBuffer after_;
  LruCache<const Plan*, Recorded> recordings_;
  vulkan::Fence fence_;
};

}  // namespace pumice::runtime
