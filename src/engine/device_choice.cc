#include "engine/device_choice.h"

#include <algorithm>
#include <optional>
#include <string>

#include "base/error.h"

namespace pumice::engine {
namespace {

using vulkan::Adapter;
using enum Adapter::Kind;

std::string describe(std::span<const Adapter> adapters) {
  std::string text;
  for (size_t i = 0; i < adapters.size(); ++i) {
    text += fmt::format("{}{}: {} ({})", i > 0 ? ", " : "", i, adapters[i].profile.name, to_string(adapters[i].kind));
  }
  return text;
}

size_t preferred(const DeviceRequest& request, std::span<const Adapter> adapters) {
  if (request.preference == Preference::kMinimumPower) {
    const auto integrated = std::ranges::find(adapters, kIntegrated, &Adapter::kind);
    if (integrated != adapters.end()) return static_cast<size_t>(integrated - adapters.begin());
  }
  return 0;
}

bool passes_filter(const DeviceRequest& request, const Adapter& adapter) {
  return !request.hardware_only || adapter.kind != kSoftware;
}

}  // namespace

size_t choose_device(const DeviceRequest& request, std::span<const Adapter> adapters) {
  const size_t index = request.id.value_or(preferred(request, adapters));
  if (index >= adapters.size()) {
    reject("Pumice has no device with device_id={}; its devices are {}", index, describe(adapters));
  }
  // Software drivers are listed last, so if the preferred adapter is one, they all are.
  if (!request.id && !passes_filter(request, adapters[index])) {
    reject("Pumice has no device that passes device_filter=gpu; its devices are {}", describe(adapters));
  }
  return index;
}

size_t find_dxgi_adapter(size_t position, std::span<const platform::DxgiAdapter> dxgi,
                         std::span<const Adapter> adapters) {
  std::string listing;
  for (size_t i = 0; i < dxgi.size(); ++i) {
    const auto found = std::ranges::find(adapters, std::optional(dxgi[i].luid), &Adapter::luid);
    const bool is_usable = found != adapters.end();
    if (is_usable && i == position) return static_cast<size_t>(found - adapters.begin());
    listing +=
        fmt::format("{}{}: {}{}", i > 0 ? ", " : "", i, dxgi[i].name, is_usable ? "" : " (no usable Vulkan driver)");
  }
  reject(
      "Pumice cannot run on DirectML's device_id={}; Windows lists {}. `pumice exec --device` overrides a program's "
      "choice",
      position, dxgi.empty() ? "no GPU" : listing);
}

void check_pick(size_t picked, const DeviceRequest& request, std::span<const Adapter> adapters) {
  const auto require = [&](bool agrees, const char* option) {
    if (agrees) return;
    reject(
        "Pumice's option {} disagrees with device {}, which ONNX Runtime picked. Pick the right one by device_id, or "
        "open the model with onnxruntime_ep_pumice.session(). The devices are {}",
        option, picked, describe(adapters));
  };
  require(request.id.value_or(picked) == picked, "device_id");
  require(passes_filter(request, adapters[picked]), "device_filter");
  require(request.preference == Preference::kDefault ||
              adapters[picked].kind == adapters[preferred(request, adapters)].kind,
          "performance_preference");
}

void check_capabilities(const Options& options, const DeviceProfile& profile) {
  if (options.half_precision && !profile.float16) {
    reject("precision=fp16 needs 16-bit floats in shaders, which {} lacks; use precision=fp32", profile.name);
  }
}

}  // namespace pumice::engine
