// Work that nobody waits for, on threads of its own. Half of the cores are left to the rest of the program.
#pragma once

#include <chrono>
#include <functional>

namespace pumice {

// Thread-safe. Declare it after what its tasks use, so that it is destroyed first.
class BackgroundTasks {
 public:
  BackgroundTasks() = default;
  BackgroundTasks(const BackgroundTasks&) = delete;
  BackgroundTasks& operator=(const BackgroundTasks&) = delete;
  // Drops the tasks that have not started, and waits for the others. So does the process when it exits.
  ~BackgroundTasks();

  // A task may add others. One that throws is forgotten, and so is one for which no thread can be had.
  void add(std::function<void()> task, std::chrono::milliseconds delay = {});

 private:
  friend class BackgroundThreads;

  // Guarded by the threads' mutex.
  int running_ = 0;
  bool is_closing_ = false;
};

}  // namespace pumice
