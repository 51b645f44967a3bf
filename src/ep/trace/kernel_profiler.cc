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

using runtime::Journal;

// ORT writes names into its JSON as they are.
std::string without_json_syntax(std::string text) {
  std::ranges::replace(text, '"', '\'');
  std::ranges::replace(text, '\\', '/');
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' '; }, ' ');
  return text;
}

void add_event(OrtProfilingEventsContainer* container, const runtime::PlanReport::Dispatch& dispatch, int64_t start,
               int64_t end) {
  constexpr int32_t kNoId = -1;  // As other providers give the GPU's process and thread.
  constexpr std::array kKeys = {"provider", "primitive", "variant", "flops", "bytes"};
  const std::string name = without_json_syntax(fmt::format("{}", fmt::join(dispatch.nodes, ", ")));
  const std::string flops = std::to_string(dispatch.work.flops);
  const std::string bytes = std::to_string(dispatch.work.bytes);
  const std::array values = {kProviderName, dispatch.primitive.c_str(), dispatch.variant.c_str(), flops.c_str(),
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
  Release = [](OrtEpProfilerImpl* self) noexcept { delete static_cast<KernelProfiler*>(self); };
  StartProfiling = [](OrtEpProfilerImpl* self, int64_t nanoseconds_since_start) noexcept -> OrtStatus* {
    auto& profiler = *static_cast<KernelProfiler*>(self);
    profiler.origin_ = Journal::Clock::now() - std::chrono::nanoseconds(nanoseconds_since_start);
    profiler.journal_->set_detail(Journal::Detail::kTimes);
    return nullptr;
  };
  StartEvent = [](OrtEpProfilerImpl* self, uint64_t) noexcept -> OrtStatus* {
    Journal::listen(static_cast<KernelProfiler*>(self)->journal_);
    return nullptr;
  };
  StopEvent = [](OrtEpProfilerImpl*, uint64_t, const OrtProfilingEvent*) noexcept -> OrtStatus* {
    Journal::listen(nullptr);
    return nullptr;
  };
  EndProfiling = [](OrtEpProfilerImpl* self, OrtProfilingEventsContainer* container) noexcept {
    return catch_to_status([&] { static_cast<KernelProfiler*>(self)->report(container); });
  };
}

// A thread whose last event never stopped still has the journal.
KernelProfiler::~KernelProfiler() { journal_->set_detail(Journal::Detail::kOff); }

void KernelProfiler::report(OrtProfilingEventsContainer* container) {
  journal_->set_detail(Journal::Detail::kOff);
  for (const Journal::Run& run : journal_->take().runs) {
    if (run.microseconds.empty()) continue;
    // The two clocks are not calibrated, so the last dispatch is shown as ending when the host saw the run end.
    const double first = std::chrono::duration<double, std::micro>(run.end - origin_).count() - run.microseconds.back();
    for (size_t i = 0; i < run.microseconds.size(); ++i) {
      const double start = first + (i > 0 ? run.microseconds[i - 1] : 0);
      add_event(container, run.program->plan.dispatches[i], std::llround(start),
                std::llround(first + run.microseconds[i]));
    }
  }
}

}  // namespace pumice::ep
