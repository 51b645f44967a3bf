// Gathers the runs that threads start at about the same time into batches, as a database's group commit does. One of
// their threads then submits them all.
//
// A small model leaves most of a GPU idle between its barriers. The runs of a batch share those barriers, and so fill
// it. That needs only one queue, which is all that many GPUs run at a time.
#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <span>
#include <vector>

namespace pumice::runtime {

struct PendingRun;

// Thread-safe.
class Batcher {
 public:
  static constexpr size_t kMostRuns = 8;

  // Runs a batch to its end. The caller's own run comes first.
  using Execute = std::function<void(std::span<const PendingRun* const>)>;

  // Returns when `run` has been executed, by this thread's `execute` or another's, and throws what that threw.
  // A run that finds the GPU idle starts at once.
  void run(const PendingRun& run, const Execute& execute);

 private:
  struct Waiter {
    const PendingRun* run = nullptr;
    enum class State : uint8_t { kWaiting, kRunning, kDone } state{};
    std::exception_ptr failure;
  };

  bool may_start() const;
  void lead(Waiter& own, const Execute& execute, std::unique_lock<std::mutex>& lock);

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Waiter*> waiting_;  // The oldest first.
  int batches_ = 0;               // That are being executed.
  size_t running_ = 0;            // The runs in those.
};

}  // namespace pumice::runtime
