// The profiler: a record of what an ORT session did, as plain values. It serves `pumice explain`, `pumice profile`,
// ORT's own profile, the benchmarks and the tests.
#pragma once

#include <chrono>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/options.h"
#include "hardware/device_profile.h"
#include "program/plan.h"
#include "program/report.h"

namespace pumice::engine {

// Thread-safe.
class Trace {
 public:
  using Clock = std::chrono::steady_clock;

  // What to record of each run, beside its plan and its time on the host.
  struct Options {
    program::Report::Detail detail;
    bool times = false;  // The GPU's time for each dispatch. They then run one at a time.
    // Also benchmark each variant that `detail` lists, in its place in the whole program. That takes seconds.
    bool variant_times = false;
    std::shared_ptr<const TuningTable> trial;  // If set, runs use it in place of the session's table.
  };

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

  // One run of one stage of a partition.
  struct Run {
    size_t partition = 0;
    int stage = 0;
    std::shared_ptr<const program::Report> report;  // Runs of one plan share it.
    Clock::time_point start;
    Clock::time_point end;              // When the host saw the GPU finish.
    std::vector<double> dispatch_ends;  // If it was timed: in microseconds from the start of the first.
  };

  struct Contents {
    DeviceProfile device;               // That the session compiles for.
    std::filesystem::path tuning_file;  // Where sessions like it look for a table.
    std::vector<Partition> partitions;
    std::vector<Node> declined;
    Clock::duration opening{};  // Spent on claiming and compiling partitions, as the session opened.
    std::vector<Run> runs;      // Those since the last `take`, in the order that they ended.
  };

  explicit Trace(DeviceProfile device = {}) : contents_{std::move(device)} {}

  // With no options, runs are not recorded at all.
  std::optional<Options> options() const;
  void set_options(std::optional<Options> options);

  // Returns its number.
  size_t add_partition(Partition partition);
  void set_tuning_file(std::filesystem::path file);
  void set_declined(std::vector<Node> nodes);
  void add_opening_time(Clock::duration time);

  // Gives the run its report, from `describe` unless `plan` has one already. Pass no plan for a report of its own.
  void add_run(Run run, const std::shared_ptr<const program::Plan>& plan,
               const std::function<program::Report()>& describe);

  Contents take();

 private:
  mutable std::mutex mutex_;
  std::optional<Options> options_;
  Contents contents_;
  size_t events_ = 0;  // Runs and their times.
  std::map<std::weak_ptr<const program::Plan>, std::shared_ptr<const program::Report>, std::owner_less<>> reports_;
};

// Where a run is recorded.
struct TracePoint {
  Trace* trace = nullptr;  // Usually null.
  size_t partition = 0;
  int stage = 0;

  std::optional<Trace::Options> options() const { return trace ? trace->options() : std::nullopt; }
};

}  // namespace pumice::engine
