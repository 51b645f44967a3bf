// The calls of Run that one session has in flight. ORT announces each, but does not tell a kernel which it is part of.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "ep/execution/aliasing.h"
#include "ep/ort.h"

namespace pumice::ep {

struct Run {
  std::thread::id caller;
  const volatile bool* terminate = nullptr;  // May be null.
  uint64_t start = 0;                        // On the tensor heap's clock.

  std::mutex mutex;  // Held by a partition while it uses `saved`.
  std::optional<SavedInputs> saved;
};

// Thread-safe.
class Runs {
 public:
  // On the thread that called Run. ORT skips the end of a run that throws, so `begin` also ends the thread's last.
  void begin(const OrtRunOptions* options);
  void end();

  // The run that a kernel on this thread is part of. In ORT's parallel mode kernels run on other threads than the
  // caller's, and then this is null if several runs are in flight.
  std::shared_ptr<Run> current() const;

 private:
  mutable std::mutex mutex_;
  std::vector<std::shared_ptr<Run>> runs_;
};

}  // namespace pumice::ep
