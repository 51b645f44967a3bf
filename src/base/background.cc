#include "base/background.h"

#include <algorithm>
#include <condition_variable>
#include <cstdlib>
#include <exception>
#include <map>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

#include "base/platform.h"

namespace pumice {

// Threads start as tasks come, and end when there are none left.
class BackgroundThreads {
 public:
  using Clock = std::chrono::steady_clock;

  // Never destroyed, since its threads are never joined.
  static BackgroundThreads& instance() {
    static BackgroundThreads& threads = *new BackgroundThreads;
    return threads;
  }

  void add(BackgroundTasks& owner, std::function<void()> work, Clock::time_point start) {
    if (are_gone()) return;
    // Handlers run in reverse order, so this one comes before those of the driver and the compiler that tasks call.
    std::call_once(registered_, [] {
      platform::pin_library();
      static_cast<void>(std::atexit([] { instance().stop(); }));
    });
    const std::scoped_lock lock(mutex_);
    if (is_stopped_ || owner.is_closing_) return;
    tasks_.emplace(start, Task{&owner, std::move(work)});
    changed_.notify_all();
    if (threads_ >= std::max(platform::usable_cores() / 2, 1)) return;
    try {
      std::thread([this] { serve(); }).detach();
      ++threads_;
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): a container may limit threads.
    }
  }

  void close(BackgroundTasks& owner) {
    if (are_gone()) return;
    std::unique_lock lock(mutex_);
    owner.is_closing_ = true;
    std::erase_if(tasks_, [&](const auto& entry) { return entry.second.owner == &owner; });
    changed_.notify_all();
    changed_.wait(lock, [&] { return owner.running_ == 0; });
  }

 private:
  struct Task {
    BackgroundTasks* owner = nullptr;
    std::function<void()> work;
  };

  // A forked child has none of the threads, and neither has a process that Windows is ending.
  bool are_gone() const { return platform::fork_generation() != fork_generation_; }

  void stop() {
    if (are_gone()) return;
    std::unique_lock lock(mutex_);
    is_stopped_ = true;
    tasks_.clear();
    changed_.notify_all();
    changed_.wait(lock, [&] { return threads_ == 0; });
  }

  void serve() {
    std::unique_lock lock(mutex_);
    while (!tasks_.empty()) {
      if (const Clock::time_point start = tasks_.begin()->first; Clock::now() < start) {
        changed_.wait_until(lock, start);
        continue;
      }
      const Task task = std::move(tasks_.extract(tasks_.begin()).mapped());
      ++task.owner->running_;
      lock.unlock();
      try {
        task.work();
      } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): whoever needs the result meets the error.
      }
      lock.lock();
      --task.owner->running_;
      changed_.notify_all();
    }
    --threads_;
    changed_.notify_all();
  }

  const int fork_generation_ = platform::fork_generation();
  std::once_flag registered_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::multimap<Clock::time_point, Task> tasks_;  // By when each may start.
  int threads_ = 0;
  bool is_stopped_ = false;
};

BackgroundTasks::~BackgroundTasks() { BackgroundThreads::instance().close(*this); }

void BackgroundTasks::add(std::function<void()> task, std::chrono::milliseconds delay) {
  BackgroundThreads::instance().add(*this, std::move(task), BackgroundThreads::Clock::now() + delay);
}

}  // namespace pumice
