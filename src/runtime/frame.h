// All that one run needs to itself. Threads borrow frames from a pool, and so share nothing but the queue.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "runtime/budget.h"
#include "runtime/plan.h"
#include "runtime/recent.h"
#include "runtime/transfers.h"

namespace pumice::runtime {

class Frame {
 public:
  Frame(Gpu& gpu, Budget& budget);

  // Name the run's inputs and outputs here before `run`.
  Transfers& transfers() { return transfers_; }

  // Records the plan, unless it has been recently.
  const vulkan::CommandBuffer& prepare(const std::shared_ptr<const Plan>& plan);
  // One submission and one wait: the uploads, the plan, the readbacks. `table` has an address for each of the plan's.
  void run(const std::shared_ptr<const Plan>& plan, std::span<const uint64_t> table);
  // The same with the steps one after another. Returns the microseconds from the start of the first to the end of each.
  std::vector<double> run_timed(const Plan& plan, std::span<const uint64_t> table);
  // The median microseconds of each step, run alone, on the inputs and outputs of the last run.
  std::vector<double> time_steps(const Plan& plan, std::span<const uint64_t> table, std::chrono::milliseconds warm_up);

 private:
  struct Recording {
    std::shared_ptr<const Plan> plan;
    vulkan::CommandBuffer commands;
  };

  void make_room_for(const Plan& plan);
  void record(const Plan& plan, vulkan::CommandBuffer& commands, vulkan::Timestamps* timestamps) const;
  void submit(const Plan& plan, const vulkan::CommandBuffer& steps, std::span<const uint64_t> table);

  vulkan::Device& device_;
  Budget& budget_;
  // Recordings hold the addresses of these two, so they are dropped when either grows.
  Budget::Buffer arena_;
  Budget::Buffer counters_;
  bool counters_are_zero_ = false;
  vulkan::Buffer fault_record_;
  Transfers transfers_;
  vulkan::CommandPool pool_;
  vulkan::CommandBuffer before_;
  vulkan::CommandBuffer after_;
  Recent<const Plan*, Recording> recordings_;
  vulkan::Fence fence_;
};

}  // namespace pumice::runtime
