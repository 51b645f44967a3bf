#include "ep/factory.h"

#include <algorithm>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/platform.h"
#include "engine/device_choice.h"
#include "engine/provider_options.h"
#include "engine/tuning.h"
#include "ep/allocator.h"
#include "ep/data_transfer.h"
#include "ep/debug_entries.h"
#include "ep/provider.h"
#include "ep/trace/traces.h"
#include "hardware/description.h"
#include "hardware/restrictions.h"
#include "runtime/gpu.h"
#include "vulkan/adapter.h"

namespace pumice::ep {
namespace {

constexpr const char* kVendor = "Pumice";

// Leaves out the empty values.
Owned<OrtKeyValuePairs> make_pairs(std::initializer_list<std::pair<const char*, std::string>> entries) {
  OrtKeyValuePairs* pairs = nullptr;
  api().CreateKeyValuePairs(&pairs);
  for (const auto& [key, value] : entries) {
    if (!value.empty()) api().AddKeyValuePair(pairs, key, value.c_str());
  }
  return Owned<OrtKeyValuePairs>(pairs);
}

// ORT's own search misses GPUs that have no display driver, so Pumice describes the hardware itself.
Owned<OrtHardwareDevice> make_hardware(const vulkan::Adapter& adapter) {
  const auto metadata = make_pairs({{"Description", adapter.profile.name},
                                    {"Discrete", adapter.kind == vulkan::Adapter::Kind::kDiscrete ? "1" : "0"},
                                    {"pci_bus_id", adapter.pci_bus_id}});
  return Owned<OrtHardwareDevice>(get<OrtHardwareDevice*>(ep_api().CreateHardwareDevice, OrtHardwareDeviceType_GPU,
                                                          adapter.vendor_id, adapter.device_id, "Vulkan",
                                                          metadata.get()));
}

Owned<OrtKeyValuePairs> make_metadata(const vulkan::Adapter& adapter) {
  return make_pairs({{"name", adapter.profile.name},
                     {"kind", std::string(to_string(adapter.kind))},
                     {"driver", adapter.driver},
                     {"memory_bytes", std::to_string(adapter.memory_bytes)},
                     {"float16", adapter.profile.float16 ? "1" : "0"},
                     {"cooperative_matrix", adapter.profile.matrix ? "1" : "0"}});
}

// Provider options arrive among the session's configuration entries.
engine::ProviderOptions read_options(const OrtKeyValuePairs* entries) {
  constexpr std::string_view kPrefix = "ep.pumiceexecutionprovider.";
  const char* const* keys = nullptr;
  const char* const* values = nullptr;
  size_t count = 0;
  api().GetKeyValuePairs(entries, &keys, &values, &count);

  std::vector<engine::Setting> settings;
  for (size_t i = 0; i < count; ++i) {
    const std::string_view key = keys[i];
    if (key.starts_with(kPrefix)) settings.push_back({key.substr(kPrefix.size()), values[i]});
  }
  return engine::parse_options(settings);
}

// Empty if it is not set.
std::string entry(const OrtKeyValuePairs* entries, const char* key) {
  const char* value = api().GetKeyValue(entries, key);
  return value != nullptr ? value : "";
}

Owned<OrtHardwareDevice> make_virtual_hardware() {
  const auto metadata = make_pairs({{"is_virtual", "1"}});
  return Owned<OrtHardwareDevice>(
      get<OrtHardwareDevice*>(ep_api().CreateHardwareDevice, OrtHardwareDeviceType_GPU, 0, 0, kVendor, metadata.get()));
}

DeviceProfile described_profile(const OrtKeyValuePairs* entries) {
  const std::string description = entry(entries, kDescriptionEntry);
  if (description.empty()) reject("a session on the virtual device needs the config entry {}", kDescriptionEntry);
  return profile_from_json(description);
}

}  // namespace

Factory::Factory(const OrtLogger& logger, bool is_virtual)
    : OrtEpFactory{}, is_virtual_(is_virtual), kernels_(Provider::make_kernel_registry()), logger_(&logger) {
  if (is_virtual) {
    devices_.push_back({make_virtual_hardware()});
  } else {
    for (const vulkan::Adapter& adapter : vulkan::adapters())
      devices_.push_back({make_hardware(adapter), make_memory_info(devices_.size())});
  }
  // With no device, ORT never asks Pumice about a model, so there is no later moment to explain.
  if (devices_.empty()) log(logger, ORT_LOGGING_LEVEL_WARNING, vulkan::why_no_adapter().c_str());

  ort_version_supported = kApiVersion;
  GetName = [](const OrtEpFactory*) noexcept { return kProviderName; };
  GetVendor = [](const OrtEpFactory*) noexcept { return kVendor; };
  GetVendorId = [](const OrtEpFactory*) noexcept -> uint32_t { return 0; };
  GetVersion = [](const OrtEpFactory*) noexcept -> const char* { return PUMICE_VERSION; };
  GetSupportedDevices = [](OrtEpFactory* self, const OrtHardwareDevice* const*, size_t, OrtEpDevice** results,
                           size_t capacity, size_t* count) noexcept {
    return catch_to_status([&] { *count = static_cast<Factory*>(self)->list_devices({results, capacity}); });
  };

  CreateEp = [](OrtEpFactory* self, const OrtHardwareDevice* const* hardware, const OrtKeyValuePairs* const*,
                size_t count, const OrtSessionOptions* options, const OrtLogger* session_logger,
                OrtEp** result) noexcept {
    return catch_to_status(
        [&] { *result = static_cast<Factory*>(self)->create_provider({hardware, count}, options, *session_logger); });
  };
  ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept {
    if (!vulkan::is_forked()) delete static_cast<Provider*>(provider);
  };

  CreateAllocator = [](OrtEpFactory* self, const OrtMemoryInfo* info, const OrtKeyValuePairs*,
                       OrtAllocator** result) noexcept {
    return catch_to_status(
        [&] { *result = std::make_unique<Allocator>(info, *static_cast<Factory*>(self)->logger_).release(); });
  };
  ReleaseAllocator = [](OrtEpFactory*, OrtAllocator* allocator) noexcept { delete static_cast<Allocator*>(allocator); };

  CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** result) noexcept {
    return catch_to_status([&] { *result = data_transfer(); });
  };
  IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
}

size_t Factory::list_devices(std::span<OrtEpDevice*> results) {
  const size_t count = std::min(devices_.size(), results.size());
  for (size_t i = 0; i < count; ++i) {
    // Python matches a user's device_id against this default option.
    const auto options = make_pairs({{"device_id", std::to_string(i)}});
    const auto metadata = is_virtual_ ? make_pairs({}) : make_metadata(vulkan::adapters()[i]);
    results[i] =
        get<OrtEpDevice*>(ep_api().CreateEpDevice, this, devices_[i].hardware.get(), metadata.get(), options.get());
    if (!is_virtual_) check(ep_api().EpDevice_AddAllocatorInfo(results[i], devices_[i].memory.get()));
  }
  return count;
}

OrtEp* Factory::create_provider(std::span<const OrtHardwareDevice* const> hardware,
                                const OrtSessionOptions* session_options, const OrtLogger& logger) const {
  if (hardware.size() != 1) reject("a session runs on one of Pumice's devices, but was given {}", hardware.size());
  const auto picked = std::ranges::find(devices_, hardware[0], [](const Device& each) { return each.hardware.get(); });
  ensure(picked != devices_.end(), "ONNX Runtime picks a device that Pumice listed");
  const auto index = static_cast<size_t>(picked - devices_.begin());

  const Owned<OrtKeyValuePairs> entries(get<OrtKeyValuePairs*>(api().GetSessionOptionsConfigEntries, session_options));
  const engine::ProviderOptions options = read_options(entries.get());
  Provider::Setup setup{.options = options.session};
  if (!is_virtual_) {
    engine::check_pick(index, options.device, vulkan::adapters());
    setup.gpu = runtime::Gpu::shared(index);
    // A software driver runs models on the cores that compiling would take.
    const std::string ahead = entry(entries.get(), kCompileAheadEntry);
    const bool is_software = setup.gpu->device().adapter().kind == vulkan::Adapter::Kind::kSoftware;
    setup.options.compile_ahead = ahead.empty() ? !is_software : ahead == "1";
  }
  setup.profile = restricted(is_virtual_ ? described_profile(entries.get()) : setup.gpu->profile(),
                             entry(entries.get(), kRestrictionsEntry));
  engine::check_capabilities(setup.options, setup.profile);
  setup.options.forced_variant = entry(entries.get(), kVariantEntry);
  if (const std::string tile = entry(entries.get(), kWinogradEntry); !tile.empty()) {
    if (tile != "0" && tile != "2" && tile != "4") reject("{} must be 0, 2 or 4, and is '{}'", kWinogradEntry, tile);
    setup.options.winograd_tile = std::stoi(tile);
  }
  std::filesystem::path tuning_file;
  if (setup.gpu) {
    const std::string versions = setup.gpu->device().adapter().cache_key + " " PUMICE_VERSION;
    tuning_file = engine::tuning_file(setup.options.cache_dir, setup.profile, versions);
  }
  const std::string tuning = entry(entries.get(), kTuningEntry);
  setup.options.tuning = tuning.empty() ? engine::read_tuning(tuning_file) : engine::parse_tuning(tuning);
  if (const std::string name = entry(entries.get(), kTraceEntry); !name.empty()) {
    setup.trace = start_trace(name, setup.profile);
    setup.trace->set_tuning_file(platform::full_path(tuning_file));
  }
  return std::make_unique<Provider>(std::move(setup), session_options, kernels_.get(), logger, *logger_).release();
}

}  // namespace pumice::ep
