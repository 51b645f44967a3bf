// The library's symbols: ORT's two entry points, and the internal ones that the Python package calls through ctypes.
#include <algorithm>
#include <array>
#include <exception>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/stats.h"
#include "ep/device_choice.h"
#include "ep/factory.h"
#include "ep/ort.h"
#include "ep/provider_options.h"
#include "runtime/gpu.h"
#include "vulkan/adapter.h"

#ifdef _WIN32
#define PUMICE_EXPORT extern "C" __declspec(dllexport)
#else
#define PUMICE_EXPORT extern "C" __attribute__((visibility("default")))
#endif

using namespace pumice;

PUMICE_EXPORT OrtStatus* CreateEpFactories(const char* /*registered_name*/, const OrtApiBase* base,
                                           const OrtLogger* logger, OrtEpFactory** factories, size_t capacity,
                                           size_t* count) noexcept {
  if (!ep::connect(*base)) return base->GetApi(1)->CreateStatus(ORT_FAIL, "Pumice needs ONNX Runtime 1.24 or later");
  return ep::guarded([&] {
    ensure(capacity > 0, "ONNX Runtime has room for a factory");
    factories[0] = std::make_unique<ep::Factory>(*logger).release();
    *count = 1;
  });
}

PUMICE_EXPORT OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) noexcept {
  delete static_cast<ep::Factory*>(factory);
  return nullptr;
}

// The name of counter `index`, or null past the last.
PUMICE_EXPORT const char* PumiceStat(size_t index, int64_t* value) noexcept {
  static constexpr std::array kCounters = {
      std::pair{"submits", &Stats::submits},
      std::pair{"waits", &Stats::waits},
      std::pair{"shaders_compiled", &Stats::shaders_compiled},
      std::pair{"programs_built", &Stats::programs_built},
      std::pair{"device_bytes", &Stats::device_bytes},
      std::pair{"staging_bytes", &Stats::staging_bytes},
  };
  if (index >= kCounters.size()) return nullptr;
  *value = stats().*kCounters[index].second;
  return kCounters[index].first;
}

// Checks provider options, and returns the index of the device that they ask for. A failure writes `message`, and
// returns -1 if the options are to blame and -2 otherwise.
PUMICE_EXPORT int PumiceChooseDevice(const char* const* keys, const char* const* values, size_t count, char* message,
                                     size_t capacity) noexcept {
  try {
    std::vector<ep::Setting> settings(count);
    for (size_t i = 0; i < count; ++i) settings[i] = {keys[i], values[i]};
    const ep::ProviderOptions options = ep::parse_options(settings);

    const std::vector<vulkan::Adapter>& adapters = vulkan::adapters();
    if (adapters.empty()) throw Error(Fault::kDevice, vulkan::why_no_adapter());
    const size_t index = ep::choose_device(options.device, adapters);
    ep::check_capabilities(options.engine, adapters[index].profile);
    return static_cast<int>(index);
  } catch (const std::exception& error) {
    message[std::string_view(error.what()).copy(message, capacity - 1)] = '\0';
    const auto* ours = dynamic_cast<const Error*>(&error);
    return ours != nullptr && ours->fault() == Fault::kInvalidArgument ? -1 : -2;
  }
}

// Opens a device ahead of its first ORT session. A failure is left for that session to meet and report.
PUMICE_EXPORT bool PumiceOpenDevice(size_t index) noexcept {
  try {
    runtime::Gpu::shared(index)->profile();
    return true;
  } catch (const std::exception&) {
    return false;
  }
}
