// ORT's C API with C++ manners: statuses become exceptions on the way in, and exceptions statuses on the way out.
#pragma once

#include <onnxruntime_c_api.h>

#include <cstdint>
#include <memory>
#include <source_location>
#include <utility>
#include <vector>

namespace pumice::ep {

inline constexpr const char* kProviderName = "PumiceExecutionProvider";
inline constexpr const char* kVendor = "Pumice";

// The version of every interface that Pumice calls or implements. It is not ORT_API_VERSION, so that a build on newer
// headers loads in the same hosts.
inline constexpr uint32_t kApiVersion = 24;
static_assert(ORT_API_VERSION >= kApiVersion, "Pumice needs the headers of ONNX Runtime 1.24 or later");

// An ORT that has loaded the plugin. A process may have two, as when onnxruntime-genai loads its own beside Python's.
struct Host;

// Call it before any other function here. Like `enter`, it makes that the calling thread's host. False if it is too
// old.
bool connect(const OrtApiBase& base);
void enter(const Host* host) noexcept;
const Host* current_host() noexcept;

// Of the calling thread's host.
int host_release();  // 26 for ORT 1.26.
const OrtApi& api();
const OrtEpApi& ep_api();

// The base of an object that implements one of ORT's interfaces. It remembers the host that had it made.
struct Hosted {
  const Host* host = current_host();
};

// A callback begins with this, which turns its `self` into the object and enters that one's host.
template <typename T, typename Interface>
T& entered(Interface* self) noexcept {
  T& object = *static_cast<T*>(self);
  enter(object.host);
  return object;
}

// Releases a failed status and throws its message.
void check(OrtStatus* status);

// Calls a function whose last parameter receives its result.
template <typename T, typename Function, typename... Args>
T get(Function function, Args... args) {
  T result{};
  check(function(args..., &result));
  return result;
}

// Calls a pair of functions, one that counts an object's elements and one that copies them out.
template <typename T, typename Count, typename Copy, typename Object>
std::vector<T> get_all(Count count, Copy copy, const Object* object) {
  std::vector<T> elements(get<size_t>(count, object));
  if (!elements.empty()) check(copy(object, elements.data(), elements.size()));
  return elements;
}

struct Release {
  void operator()(OrtEnv* environment) const { api().ReleaseEnv(environment); }
  void operator()(OrtExternalInitializerInfo* info) const { api().ReleaseExternalInitializerInfo(info); }
  void operator()(OrtHardwareDevice* device) const { ep_api().ReleaseHardwareDevice(device); }
  void operator()(OrtKernelDef* definition) const { ep_api().ReleaseKernelDef(definition); }
  void operator()(OrtKernelDefBuilder* builder) const { ep_api().ReleaseKernelDefBuilder(builder); }
  void operator()(OrtKernelRegistry* registry) const { ep_api().ReleaseKernelRegistry(registry); }
  void operator()(OrtKeyValuePairs* pairs) const { api().ReleaseKeyValuePairs(pairs); }
  void operator()(OrtMemoryInfo* info) const { api().ReleaseMemoryInfo(info); }
  void operator()(OrtNode* node) const { api().ReleaseNode(node); }
  void operator()(OrtOpAttr* attribute) const { api().ReleaseOpAttr(attribute); }
  void operator()(OrtRunOptions* options) const { api().ReleaseRunOptions(options); }
  void operator()(OrtSession* session) const { api().ReleaseSession(session); }
  void operator()(OrtSessionOptions* options) const { api().ReleaseSessionOptions(options); }
  void operator()(OrtStatus* status) const { api().ReleaseStatus(status); }
  void operator()(OrtTypeInfo* type) const { api().ReleaseTypeInfo(type); }
  void operator()(OrtValue* value) const { api().ReleaseValue(value); }
};

template <typename T>
using Owned = std::unique_ptr<T, Release>;

// The exception being handled, as a status.
OrtStatus* current_exception_status() noexcept;

// Every callback that can fail runs inside this.
template <typename Function>
OrtStatus* catch_to_status(Function&& function) noexcept {
  try {
    std::forward<Function>(function)();
    return nullptr;
  } catch (...) {
    return current_exception_status();
  }
}

// ORT filters by the level that the user chose.
void log(const OrtLogger& logger, OrtLoggingLevel level, const char* message,
         std::source_location where = std::source_location::current()) noexcept;

}  // namespace pumice::ep
