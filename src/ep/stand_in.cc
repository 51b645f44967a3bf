#include "ep/stand_in.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "engine/device_choice.h"
#include "ep/ort.h"

namespace pumice::ep {
namespace {

constexpr auto kWithoutEffect = std::to_array<std::string_view>({
    "adapterIndex",
    "dawnBackendType",
    "defaultBufferCacheMode",
    "enableGraphCapture",
    "enableInt64",
    "enableMatmulFp32Accumulation",
    "enablePIXCapture",
    "enableRobustness",
    "forceCpuNodeNames",
    "maxNumPendingDispatches",
    "maxStorageBufferBindingSize",
    "maxStorageBuffersPerShaderStage",
    "preferredLayout",
    "preserveDevice",
    "queryResolveBufferCacheMode",
    "sessionBufferPoolGenerations",
    "storageBufferCacheMode",
    "uniformBufferCacheMode",
    "validationMode",
});

[[noreturn]] void refuse() {
  fail(Fault::kUnsupported, "Pumice does not stand in for {} while that provider is present", kWebGpuName);
}

}  // namespace

StandIn::StandIn() {
  char** names = nullptr;
  int count = 0;
  check(api().GetAvailableProviders(&names, &count));
  const bool is_built_in = std::count(names, names + count, std::string_view(kWebGpuName)) != 0;
  check(api().ReleaseAvailableProviders(names, count));
  if (is_built_in) refuse();
}

void StandIn::require_alone() {
  // There is one environment in a process, and this gives another reference to it.
  const Owned<OrtEnv> environment(get<OrtEnv*>(api().CreateEnv, ORT_LOGGING_LEVEL_WARNING, "pumice"));
  const OrtEpDevice* const* devices = nullptr;
  const auto count = get<size_t>(api().GetEpDevices, environment.get(), &devices);
  for (const OrtEpDevice* device : std::span(devices, count)) {
    if (api().EpDevice_EpName(device) == std::string_view(kWebGpuName) &&
        api().EpDevice_EpVendor(device) != std::string_view(kVendor))
      refuse();
  }
}

std::vector<engine::Setting> StandIn::translated(std::span<const engine::Setting> settings) {
  std::vector<engine::Setting> ours;
  for (const auto& [key, value] : settings) {
    if (key == "multiRotaryCacheConcatOffset") {
      if (value != "0")
        fail(Fault::kUnsupported, "Pumice lacks WebGPU's option {}. Build the model without enable_webgpu_graph", key);
    } else if (key == "kvCacheQuantizationBits") {
      if (value != "0") fail(Fault::kUnsupported, "Pumice lacks WebGPU's option {}. Build the model without it", key);
    } else if (key == "powerPreference") {
      ours.push_back({"performance_preference", value == "low-power" ? "minimum_power" : "high_performance"});
    } else if (std::ranges::count(kWithoutEffect, key) == 0) {
      ours.push_back({key, value});
    }
  }
  return ours;
}

size_t StandIn::adapter(const engine::DeviceRequest& request) {
  const size_t wanted = engine::choose_device(request, vulkan::adapters());
  const std::scoped_lock lock(mutex_);
  if (!adapter_) adapter_ = wanted;
  if (wanted != *adapter_ && (request.id || request.preference != engine::Preference::kDefault)) {
    reject(
        "as {}, Pumice has one device in a process, and that is device {}. Give the first model the option deviceId={}",
        kWebGpuName, *adapter_, wanted);
  }
  return *adapter_;
}

}  // namespace pumice::ep
