// What an ORT session did, as plain values, for `pumice explain`, `pumice profile` and ORT's own profile.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "runtime/trace/plan_report.h"

namespace pumice::runtime {

// Thread-safe.
class Journal {
 public:
  using Clock = std::chrono::steady_clock;

  enum class Detail : uint8_t { kOff, kPrograms, kTimes };

  struct Node {
    std::string domain;
    std::string op;
    std::string name;
    std::string note;  // In a partition, how dispatches refer to it. Otherwise, why it was declined.
  };

  struct Partition {
    std::vector<std::string> inputs;
    std::vector<std::string> outputs;
    std::vector<Node> nodes;
  };

  // A program at one set of sizes.
  struct Program {
    size_t partition = 0;
    int stage = 0;
    std::vector<std::vector<int64_t>> input_shapes;
    std::vector<std::string> guards;
    std::vector<std::string> pins;
    PlanReport plan;
  };

  struct Run {
    std::shared_ptr<const Program> program;
    Clock::time_point start;
    Clock::time_point end;             // When the host saw the GPU finish.
    std::vector<double> microseconds;  // If timed: from the start of the first dispatch to the end of each.
  };

  struct Contents {
    std::vector<Partition> partitions;
    std::vector<Node> declined;
    std::vector<Run> runs;      // Those since the last `take`, as they ended.
    Clock::duration opening{};  // Spent on claiming and compiling partitions, as the session opened.
  };

  bool wants_times() const { return detail_ == Detail::kTimes; }
  void set_detail(Detail detail) { detail_ = detail; }

  // Returns its number.
  size_t add_partition(Partition partition);
  void set_declined(std::vector<Node> nodes);
  void add_opening_time(Clock::duration time);

  // The programs that this thread runs next go into `journal`, if any, as the stages of `partition`.
  static void listen(std::shared_ptr<Journal> journal, size_t partition = 0) noexcept;
  // This thread's, unless it has none or that is off.
  static Journal* listener();

  // `describe` is called unless `plan` has run since the last `take`.
  void add_run(const std::shared_ptr<const Plan>& plan, const std::function<Program()>& describe, Run run);

  Contents take();

 private:
  std::atomic<Detail> detail_ = Detail::kOff;
  std::mutex mutex_;
  Contents contents_;
  size_t events_ = 0;  // Runs and their times.
  // Weak, since a journal may outlive the device that a plan's shaders are on.
  std::map<std::weak_ptr<const Plan>, std::shared_ptr<const Program>, std::owner_less<>> programs_;
};

}  // namespace pumice::runtime
