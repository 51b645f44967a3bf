// What Pumice uses of ORT's interfaces after 1.24, also for a build on the headers of 1.24: the profiler of 1.25, and
// the default memory device of 1.27.
//
// ORT only ever appends to its structures. So their newer members lie at fixed places after those that 1.24 declares,
// and a host that is new enough has them.
#pragma once

#include <array>
#include <cstdint>

#include "ep/ort.h"

#if ORT_API_VERSION < 25
struct OrtProfilingEvent;
struct OrtProfilingEventsContainer;
enum OrtProfilingEventCategory { OrtProfilingEventCategory_KERNEL = 2 };

struct OrtEpProfilerImpl {
  uint32_t ort_version_supported;
  ORT_API_T(void, Release, OrtEpProfilerImpl* self);
  ORT_API2_STATUS(StartProfiling, OrtEpProfilerImpl* self, int64_t nanoseconds_since_start);
  ORT_API2_STATUS(StartEvent, OrtEpProfilerImpl* self, uint64_t id);
  ORT_API2_STATUS(StopEvent, OrtEpProfilerImpl* self, uint64_t id, const OrtProfilingEvent* event);
  ORT_API2_STATUS(EndProfiling, OrtEpProfilerImpl* self, OrtProfilingEventsContainer* events);
};
#endif

namespace pumice::ep {

inline constexpr uint32_t kProfilingApiVersion = 25;

#if ORT_API_VERSION < 25
struct ProfilingEp : OrtEp {
  ORT_API2_STATUS(Sync, OrtEp* self);
  ORT_API2_STATUS(CreateProfiler, OrtEp* self, OrtEpProfilerImpl** profiler);
};

struct ProfilingEpApi : OrtEpApi {
  std::array<void (*)(), 15> schema_functions;
  ORT_API2_STATUS(CreateProfilingEvent, OrtProfilingEventCategory category, int32_t process, int32_t thread,
                  const char* name, int64_t start_microseconds, int64_t microseconds, const char* const* keys,
                  const char* const* values, size_t count, OrtProfilingEvent** event);
  ORT_CLASS_RELEASE(ProfilingEvent);
  std::array<void (*)(), 5> event_readers;
  ORT_API2_STATUS(ProfilingEventsContainer_AddEvents, OrtProfilingEventsContainer* container,
                  const OrtProfilingEvent* const* events, size_t count);
};
#else
using ProfilingEp = OrtEp;
using ProfilingEpApi = OrtEpApi;
#endif

inline constexpr uint32_t kMemoryDeviceApiVersion = 27;

#if ORT_API_VERSION < 27
struct NewerEp : ProfilingEp {
  std::array < void (*)(), ORT_API_VERSION<26 ? 6 : 1> other_functions;
  ORT_API2_STATUS(GetDefaultMemoryDevice, const OrtEp* self, const OrtMemoryDevice** device);
};
#else
using NewerEp = OrtEp;
#endif

inline bool host_asks_for_memory_device() { return host_release() >= static_cast<int>(kMemoryDeviceApiVersion); }
inline bool host_can_profile() { return host_release() >= static_cast<int>(kProfilingApiVersion); }

// Only if the host can profile.
inline const ProfilingEpApi& profiling_api() { return reinterpret_cast<const ProfilingEpApi&>(ep_api()); }

}  // namespace pumice::ep
