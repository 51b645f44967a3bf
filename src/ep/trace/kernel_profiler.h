// Adds each dispatch's GPU time to ORT's own profile.
#pragma once

#include <memory>

#include "engine/trace.h"
#include "ep/newer_api.h"

namespace pumice::ep {

// ORT makes one for a session, or one for each profiled run, and tells it when a node starts and stops on a thread.
class KernelProfiler : public OrtEpProfilerImpl, public Hosted {
 public:
  KernelProfiler();
  KernelProfiler(const KernelProfiler&) = delete;
  KernelProfiler& operator=(const KernelProfiler&) = delete;
  ~KernelProfiler();

  // The trace of the profiler that is watching the node on this thread, or null. ORT does not tell a kernel which of
  // its profilers that is.
  static engine::Trace* trace_of_this_thread();

 private:
  void report(OrtProfilingEventsContainer* container);

  std::shared_ptr<engine::Trace> trace_ = std::make_shared<engine::Trace>();
  engine::Trace::Clock::time_point origin_;  // Of the profile's times.
};

}  // namespace pumice::ep
