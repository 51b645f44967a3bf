#include "engine/trace.h"

#include <utility>

namespace pumice::engine {
namespace {

// As many events as ORT's own profile keeps. Later runs are dropped, so a trace that nobody reads stops growing.
constexpr size_t kMaxEvents = 1'000'000;

}  // namespace

std::optional<Trace::Options> Trace::options() const {
  const std::scoped_lock lock(mutex_);
  return options_;
}

void Trace::set_options(std::optional<Options> options) {
  const std::scoped_lock lock(mutex_);
  options_ = std::move(options);
  reports_.clear();
}

size_t Trace::add_partition(Partition partition) {
  const std::scoped_lock lock(mutex_);
  contents_.partitions.push_back(std::move(partition));
  return contents_.partitions.size() - 1;
}

void Trace::set_tuning_file(std::filesystem::path file) {
  const std::scoped_lock lock(mutex_);
  contents_.tuning_file = std::move(file);
}

void Trace::set_declined(std::vector<Node> nodes) {
  const std::scoped_lock lock(mutex_);
  contents_.declined = std::move(nodes);
}

void Trace::add_opening_time(Clock::duration time) {
  const std::scoped_lock lock(mutex_);
  contents_.opening += time;
}

void Trace::add_run(Run run, const std::shared_ptr<const program::Plan>& plan,
                    const std::function<program::Report()>& describe) {
  const std::scoped_lock lock(mutex_);
  if (events_ >= kMaxEvents) return;
  events_ += 1 + run.dispatch_ends.size();
  std::shared_ptr<const program::Report>& report = plan ? reports_[plan] : run.report;
  if (!report) report = std::make_shared<const program::Report>(describe());
  run.report = report;
  contents_.runs.push_back(std::move(run));
}

Trace::Contents Trace::take() {
  const std::scoped_lock lock(mutex_);
  reports_.clear();
  events_ = 0;
  std::vector<Run> runs = std::exchange(contents_.runs, {});
  Contents taken = contents_;
  taken.runs = std::move(runs);
  return taken;
}

}  // namespace pumice::engine
