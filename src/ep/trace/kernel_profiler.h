// Adds each dispatch's GPU time to ORT's own profile.
#pragma once

#include <memory>

#include "ep/trace/profiling_api.h"
#include "runtime/trace/trace.h"

namespace pumice::ep {

// ORT makes one for a session, or one for each profiled run, and tells it when a node starts and stops on a thread.
class KernelProfiler : public OrtEpProfilerImpl {
 public:
  KernelProfiler();
  KernelProfiler(const KernelProfiler&) = delete;
  KernelProfiler& operator=(const KernelProfiler&) = delete;
  ~KernelProfiler();

 private:
  void report(OrtProfilingEventsContainer* container);

  std::shared_ptr<runtime::Journal> journal_ = std::make_shared<runtime::Journal>();
  runtime::Journal::Clock::time_point origin_;  // Of the profile's times.
};

}  // namespace pumice::ep
