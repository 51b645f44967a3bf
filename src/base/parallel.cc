#include "base/parallel.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstring>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "base/platform.h"

namespace pumice {
namespace {

// Waking a thread takes about as long as copying a megabyte, and jobs come in bursts. So threads spin first.
template <typename Condition>
bool spin_until(const Condition& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(200);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::yield();  // The thread that it waits for may be on the same core.
  }
  return true;
}

// The pool's mutex is held for nanoseconds, but a job's threads all want it at once. Those that slept on it would wake
// each other in turn, which takes longer than a short job.
void lock_spinning(std::unique_lock<std::mutex>& lock) {
  if (!spin_until([&] { return lock.try_lock(); })) lock.lock();
}

// Threads claim indices one by one, so one that wakes late delays nobody.
struct Job {
  size_t count;
  const std::function<void(size_t)>& body;
  size_t seats;  // For workers that have yet to join. Guarded by the pool's mutex.

  std::atomic<size_t> next = 0;
  std::atomic<int> workers = 0;  // Now inside `work`.
  std::atomic<bool> failed = false;
  std::exception_ptr failure;

  void work() noexcept {
    for (size_t index = next++; index < count && !failed; index = next++) {
      try {
        body(index);
      } catch (...) {
        if (!failed.exchange(true)) failure = std::current_exception();
      }
    }
  }
};

class Pool {
 public:
  // Never destroyed: joining threads while a library unloads deadlocks on Windows, and hangs in a forked child.
  static Pool& instance() {
    static Pool& pool = *new Pool;
    return pool;
  }

  size_t workers() const { return platform::fork_generation() == fork_generation_ ? workers_ : 0; }

  void run(Job& job) {
    std::unique_lock lock(mutex_, std::defer_lock);
    lock_spinning(lock);
    open_jobs_.push_back(&job);
    has_open_jobs_ = true;
    wake(lock);

    job.work();

    lock_spinning(lock);
    close(job);
    lock.unlock();
    const auto all_left = [&] { return job.workers == 0; };
    if (spin_until(all_left)) return;
    lock.lock();
    worker_left_.wait(lock, all_left);
  }

 private:
  Pool() {
    platform::pin_library();
    const auto wanted = static_cast<size_t>(platform::usable_cores() - 1);
    for (; workers_ < wanted; ++workers_) {
      try {
        std::thread([this] { serve(); }).detach();
      } catch (const std::system_error&) {
        break;  // A container may limit threads. Fewer will do.
      }
    }
  }

  [[noreturn]] void serve() {
    std::unique_lock lock(mutex_);
    while (true) {
      job_opened_.wait(lock, [&] { return !open_jobs_.empty(); });
      Job& job = *open_jobs_.front();
      ++job.workers;
      if (--job.seats == 0) close(job);
      lock.unlock();

      job.work();

      lock_spinning(lock);
      close(job);
      --job.workers;  // The job may be gone after this.
      worker_left_.notify_all();
      ++spinning_;
      lock.unlock();
      spin_until([&] { return has_open_jobs_ && lock.try_lock(); });
      if (!lock) lock.lock();
      --spinning_;
    }
  }

  // Unlocks, and wakes sleepers for the seats that the spinning workers will not fill. All at once: a thread that woke
  // the next would add its own delay.
  void wake(std::unique_lock<std::mutex>& lock) {
    size_t seats = 0;
    for (const Job* job : open_jobs_) seats += job->seats;
    const size_t spinning = spinning_;
    const size_t sleepers = seats - std::min(seats, spinning);
    lock.unlock();
    if (sleepers + spinning >= workers_) return job_opened_.notify_all();
    for (size_t i = 0; i < sleepers; ++i) job_opened_.notify_one();
  }

  void close(Job& job) {
    std::erase(open_jobs_, &job);
    has_open_jobs_ = !open_jobs_.empty();
  }

  const int fork_generation_ = platform::fork_generation();
  size_t workers_ = 0;

  std::mutex mutex_;
  std::condition_variable job_opened_;
  std::condition_variable worker_left_;
  std::vector<Job*> open_jobs_;
  std::atomic<bool> has_open_jobs_ = false;  // Lets a spinning worker look without the mutex.
  size_t spinning_ = 0;
};

size_t threads_to_copy(size_t bytes) {
  constexpr size_t kWorthWaking = size_t{768} << 10;
  constexpr size_t kBytesPerThread = size_t{192} << 10;
  constexpr size_t kMaxThreads = 8;  // So many outrun PCIe 5. More would only take longer to wake.
  return bytes < kWorthWaking ? 1 : std::min(bytes / kBytesPerThread, kMaxThreads);
}

void run_job(size_t count, size_t max_threads, const std::function<void(size_t)>& body) {
  const size_t seats = max_threads > 1 ? std::min(max_threads - 1, Pool::instance().workers()) : 0;
  Job job{.count = count, .body = body, .seats = seats};
  if (seats == 0) {
    job.work();
  } else {
    Pool::instance().run(job);
  }
  if (job.failure) std::rethrow_exception(job.failure);
}

}  // namespace

void parallel_for(size_t count, const std::function<void(size_t)>& body) { run_job(count, count, body); }

void parallel_copy(void* to, const void* from, size_t bytes) {
  if (threads_to_copy(bytes) > 1) {
    const Copy copy{static_cast<std::byte*>(to), {static_cast<const std::byte*>(from), bytes}};
    parallel_copy({&copy, 1});
  } else if (bytes > 0) {
    std::memcpy(to, from, bytes);
  }
}

void parallel_copy(std::span<const Copy> copies) {
  constexpr size_t kPieceBytes = size_t{64} << 10;
  std::vector<Copy> pieces;
  size_t bytes = 0;
  for (const auto& [to, from] : copies) {
    for (size_t offset = 0; offset < from.size(); offset += kPieceBytes)
      pieces.push_back({to + offset, from.subspan(offset, std::min(kPieceBytes, from.size() - offset))});
    bytes += from.size();
  }
  run_job(pieces.size(), threads_to_copy(bytes),
          [&](size_t i) { std::memcpy(pieces[i].to, pieces[i].from.data(), pieces[i].from.size()); });
}

}  // namespace pumice
