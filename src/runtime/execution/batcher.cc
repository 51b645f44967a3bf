#include "runtime/execution/batcher.h"

#include <algorithm>
#include <array>

namespace pumice::runtime {

void Batcher::run(const PendingRun& run, const Execute& execute) {
  Waiter own{&run};
  std::unique_lock lock(mutex_);
  waiting_.push_back(&own);
  changed_.wait(lock,
                [&] { return own.state == Waiter::State::kWaiting ? may_start() : own.state == Waiter::State::kDone; });
  if (own.state == Waiter::State::kWaiting) lead(own, execute, lock);
  if (own.failure) std::rethrow_exception(own.failure);
}

// A second batch is queued behind the first, so that the GPU does not wait for the host. It must be at least as large,
// or the batches of busy threads would stay small. They then settle into two halves that take turns.
bool Batcher::may_start() const { return batches_ == 0 || (batches_ == 1 && waiting_.size() >= running_); }

void Batcher::lead(Waiter& own, const Execute& execute, std::unique_lock<std::mutex>& lock) {
  std::ranges::stable_partition(waiting_, [&](const Waiter* waiter) { return waiter == &own; });
  const size_t count = std::min(waiting_.size(), kMostRuns);
  std::array<Waiter*, kMostRuns> members{};
  std::array<const PendingRun*, kMostRuns> runs{};
  for (size_t i = 0; i < count; ++i) {
    members[i] = waiting_[i];
    members[i]->state = Waiter::State::kRunning;
    runs[i] = members[i]->run;
  }
  std::erase_if(waiting_, [](const Waiter* waiter) { return waiter->state == Waiter::State::kRunning; });
  ++batches_;
  running_ += count;
  if (!waiting_.empty()) changed_.notify_all();

  lock.unlock();
  std::exception_ptr failure;
  try {
    execute(std::span(runs).first(count));
  } catch (...) {
    failure = std::current_exception();
  }
  lock.lock();

  for (Waiter* member : std::span(members).first(count)) {
    member->failure = failure;
    member->state = Waiter::State::kDone;
  }
  --batches_;
  running_ -= count;
  changed_.notify_all();
}

}  // namespace pumice::runtime
