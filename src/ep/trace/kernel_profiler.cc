#include "ep/trace/kernel_profiler.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <string>

namespace pumice::ep {
namespace {

using engine::Trace;

thread_local std::shared_ptr<Trace> watching;

// ORT writes names into its JSON as they are.
std::string without_json_syntax(std::string text) {
  std::ranges::replace(text, '"', '\'');
  std::ranges::replace(text, '\\', '/');
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' '; }, ' ');
  return text;
}

void add_event(OrtProfilingEventsContainer* container, const program::Report::Dispatch& dispatch, int64_t start,
               int64_t end) {
  constexpr int32_t kNoId = -1;  // As other providers give the GPU's process and thread.
  constexpr std::array kKeys = {"provider", "primitive", "variant", "flops", "bytes"};
  const std::string name = without_json_syntax(fmt::format("{}", fmt::join(dispatch.origins, ", ")));
  const std::string primitive(dispatch.primitive);
  const std::string flops = std::to_string(dispatch.flops);
  const std::string bytes = std::to_string(dispatch.bytes);
  const std::array values = {kProviderName, primitive.c_str(), dispatch.chosen.label.c_str(), flops.c_str(),
                             bytes.c_str()};

  const ProfilingEpApi& profiling = profiling_api();
  auto* event = get<OrtProfilingEvent*>(profiling.CreateProfilingEvent, OrtProfilingEventCategory_KERNEL, kNoId, kNoId,
                                        name.c_str(), start, end - start, kKeys.data(), values.data(), kKeys.size());
  OrtStatus* added = profiling.ProfilingEventsContainer_AddEvents(container, &event, 1);
  profiling.ReleaseProfilingEvent(event);
  check(added);
}

}  // namespace

KernelProfiler::KernelProfiler() : OrtEpProfilerImpl{} {
  ort_version_supported = kProfilingApiVersion;
  Release = [](OrtEpProfilerImpl* self) noexcept { delete &entered<KernelProfiler>(self); };
  StartProfiling = [](OrtEpProfilerImpl* self, int64_t nanoseconds_since_start) noexcept -> OrtStatus* {
    auto& profiler = entered<KernelProfiler>(self);
    profiler.origin_ = Trace::Clock::now() - std::chrono::nanoseconds(nanoseconds_since_start);
    profiler.trace_->set_options(Trace::Options{.times = true});
    return nullptr;
  };
  StartEvent = [](OrtEpProfilerImpl* self, uint64_t) noexcept -> OrtStatus* {
    watching = entered<KernelProfiler>(self).trace_;
    return nullptr;
  };
  StopEvent = [](OrtEpProfilerImpl*, uint64_t, const OrtProfilingEvent*) noexcept -> OrtStatus* {
    watching = nullptr;
    return nullptr;
  };
  EndProfiling = [](OrtEpProfilerImpl* self, OrtProfilingEventsContainer* container) noexcept {
    return catch_to_status([&] { entered<KernelProfiler>(self).report(container); });
  };
}

// A thread whose last event never stopped still has the trace.
KernelProfiler::~KernelProfiler() { trace_->set_options(std::nullopt); }

Trace* KernelProfiler::trace_of_this_thread() { return watching.get(); }

void KernelProfiler::report(OrtProfilingEventsContainer* container) {
  trace_->set_options(std::nullopt);
  for (const Trace::Run& run : trace_->take().runs) {
    if (run.dispatch_ends.empty()) continue;
    // The two clocks are not calibrated, so the last dispatch is shown as ending when the host saw the run end.
    const double first =
        std::chrono::duration<double, std::micro>(run.end - origin_).count() - run.dispatch_ends.back();
    for (size_t i = 0; i < run.dispatch_ends.size(); ++i) {
      const double start = first + (i > 0 ? run.dispatch_ends[i - 1] : 0);
      add_event(container, run.report->dispatches[i], std::llround(start), std::llround(first + run.dispatch_ends[i]));
    }
  }
}

}  // namespace pumice::ep
