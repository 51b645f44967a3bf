#include "runtime/trace/trace.h"

#include <utility>

namespace pumice::runtime {
namespace {

// As many events as ORT's own profile keeps. Later runs are dropped, so a journal that nobody reads stops growing.
constexpr size_t kMaxEvents = 1'000'000;

thread_local std::shared_ptr<Journal> current_journal;
thread_local size_t current_partition = 0;
thread_local int next_stage = 0;

}  // namespace

size_t Journal::add_partition(Partition partition) {
  const std::scoped_lock lock(mutex_);
  contents_.partitions.push_back(std::move(partition));
  return contents_.partitions.size() - 1;
}

void Journal::set_declined(std::vector<Node> nodes) {
  const std::scoped_lock lock(mutex_);
  contents_.declined = std::move(nodes);
}

Journal* Journal::listener() {
  Journal* journal = current_journal.get();
  return journal != nullptr && journal->detail_ != Detail::kOff ? journal : nullptr;
}

void Journal::add_opening_time(Clock::duration time) {
  const std::scoped_lock lock(mutex_);
  contents_.opening += time;
}

void Journal::listen(std::shared_ptr<Journal> journal, size_t partition) noexcept {
  current_journal = std::move(journal);
  current_partition = partition;
  next_stage = 0;
}

void Journal::add_run(const std::shared_ptr<const Plan>& plan, const std::function<Program()>& describe, Run run) {
  const int stage = next_stage++;
  const std::scoped_lock lock(mutex_);
  if (events_ >= kMaxEvents) return;
  events_ += 1 + run.microseconds.size();
  std::shared_ptr<const Program>& known = programs_[plan];
  if (!known) {
    Program program = describe();
    program.partition = current_partition;
    program.stage = stage;
    known = std::make_shared<const Program>(std::move(program));
  }
  run.program = known;
  contents_.runs.push_back(std::move(run));
}

Journal::Contents Journal::take() {
  const std::scoped_lock lock(mutex_);
  programs_.clear();
  events_ = 0;
  return {contents_.partitions, contents_.declined, std::exchange(contents_.runs, {}), contents_.opening};
}

}  // namespace pumice::runtime
