// Lets another thread stop a run between two of its submissions.
#pragma once

namespace pumice::runtime {

// While it lives, this thread's work watches `flag`, which may be null.
class CancellationScope {
 public:
  explicit CancellationScope(const volatile bool* flag);
  CancellationScope(const CancellationScope&) = delete;
  CancellationScope& operator=(const CancellationScope&) = delete;
  ~CancellationScope();

 private:
  const volatile bool* outer_;
};

// Call it where nothing is in flight.
void throw_if_cancelled();

}  // namespace pumice::runtime
