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
#include "engine/session_setup.h"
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
std::vector<engine::Setting> settings_in(const OrtKeyValuePairs* entries, std::string_view prefix) {
  const char* const* keys = nullptr;
  const char* const* values = nullptr;
  size_t count = 0;
  api().GetKeyValuePairs(entries, &keys, &values, &count);
  std::vector<engine::Setting> settings;
  for (size_t i = 0; i < count; ++i) {
    const std::string_view key = keys[i];
    if (key.starts_with(prefix)) settings.push_back({key.substr(prefix.size()), values[i]});
  }
  return settings;
}

// Each device has its own device_id as a default option, and with several ORT leaves the last one's among the user's.
// So that one cannot be told from no choice, and the option has a second spelling, deviceId, which outranks it.
engine::ProviderOptions read_options(std::vector<engine::Setting> settings, std::optional<size_t> left_by_ort) {
  const auto is_second = [](const engine::Setting& setting) { return setting.key == "deviceId"; };
  const bool has_second = std::ranges::any_of(settings, is_second);
  std::erase_if(settings, [&](const engine::Setting& setting) {
    return setting.key == "device_id" && (has_second || (left_by_ort && setting.value == std::to_string(*left_by_ort)));
  });
  for (engine::Setting& setting : settings) {
    if (is_second(setting)) setting.key = "device_id";
  }
  return engine::parse_options(settings);
}

// Empty if it is not set.
std::string entry(const OrtKeyValuePairs* entries, const char* key) {
  const char* value = api().GetKeyValue(entries, key);
  return value != nullptr ? value : "";
}

ContextSettings context_settings(const OrtKeyValuePairs* entries, const engine::ProviderOptions& options) {
  const std::string path = entry(entries, "ep.context_file_path");
  return {.writes = entry(entries, "ep.context_enable") == "1",
          .embeds = entry(entries, "ep.context_embed_mode") == "1",
          .keeps_precision = !options.gives_precision,
          .model_path = std::u8string(path.begin(), path.end())};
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

Factory::Factory(const OrtLogger& logger, std::string_view registered_name)
    : OrtEpFactory{},
      is_virtual_(registered_name == kVirtualLibraryName),
      stand_in_(registered_name == kWebGpuName ? std::make_unique<StandIn>() : nullptr),
      kernels_(Provider::make_kernel_registry()),
      logger_(&logger) {
  if (is_virtual_) {
    devices_.push_back({make_virtual_hardware()});
  } else {
    for (const vulkan::Adapter& adapter : vulkan::adapters())
      devices_.push_back({make_hardware(adapter), make_memory_info(devices_.size())});
    if (stand_in_ && devices_.size() > 1) devices_.resize(1);
  }
  // With no device, ORT never asks Pumice about a model, so there is no later moment to explain.
  if (devices_.empty()) log(logger, ORT_LOGGING_LEVEL_WARNING, vulkan::why_no_adapter().c_str());

  ort_version_supported = kApiVersion;
  GetName = [](const OrtEpFactory* self) noexcept {
    return entered<const Factory>(self).stand_in_ ? kWebGpuName : kProviderName;
  };
  GetVendor = [](const OrtEpFactory*) noexcept { return kVendor; };
  GetVendorId = [](const OrtEpFactory*) noexcept -> uint32_t { return 0; };
  GetVersion = [](const OrtEpFactory*) noexcept -> const char* { return PUMICE_VERSION; };
  GetSupportedDevices = [](OrtEpFactory* self, const OrtHardwareDevice* const*, size_t, OrtEpDevice** results,
                           size_t capacity, size_t* count) noexcept {
    return catch_to_status([&] { *count = entered<Factory>(self).list_devices({results, capacity}); });
  };

  CreateEp = [](OrtEpFactory* self, const OrtHardwareDevice* const* hardware, const OrtKeyValuePairs* const*,
                size_t count, const OrtSessionOptions* options, const OrtLogger* session_logger,
                OrtEp** result) noexcept {
    return catch_to_status(
        [&] { *result = entered<Factory>(self).create_provider({hardware, count}, options, *session_logger); });
  };
  ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept {
    if (!vulkan::is_forked()) delete &entered<Provider>(provider);
  };

  CreateAllocator = [](OrtEpFactory* self, const OrtMemoryInfo* info, const OrtKeyValuePairs*,
                       OrtAllocator** result) noexcept {
    return catch_to_status([&] {
      const Factory& factory = entered<Factory>(self);
      StandIn* stand_in = factory.stand_in_.get();
      *result = stand_in
                    ? std::make_unique<Allocator>(info, *factory.logger_, [=] { return stand_in->adapter(); }).release()
                    : std::make_unique<Allocator>(info, *factory.logger_).release();
    });
  };
  ReleaseAllocator = [](OrtEpFactory*, OrtAllocator* allocator) noexcept { delete &entered<Allocator>(allocator); };

  CreateDataTransfer = [](OrtEpFactory* self, OrtDataTransferImpl** result) noexcept {
    entered<Factory>(self);
    return catch_to_status([&] { *result = make_data_transfer(); });
  };
  IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
}

size_t Factory::list_devices(std::span<OrtEpDevice*> results) {
  const size_t count = std::min(devices_.size(), results.size());
  for (size_t i = 0; i < count; ++i) {
    // Python matches a user's device_id against this default option.
    const auto options = make_pairs({{"device_id", stand_in_ ? "" : std::to_string(i)}});
    const auto metadata = is_virtual_ ? make_pairs({}) : make_metadata(vulkan::adapters()[i]);
    results[i] =
        get<OrtEpDevice*>(ep_api().CreateEpDevice, this, devices_[i].hardware.get(), metadata.get(), options.get());
    if (!is_virtual_) check(ep_api().EpDevice_AddAllocatorInfo(results[i], devices_[i].memory.get()));
  }
  return count;
}

size_t Factory::index_of(const OrtHardwareDevice* hardware) const {
  const auto found = std::ranges::find(devices_, hardware, [](const Device& each) { return each.hardware.get(); });
  ensure(found != devices_.end(), "ONNX Runtime picks devices that Pumice listed");
  return static_cast<size_t>(found - devices_.begin());
}

size_t Factory::pick_adapter(std::span<const OrtHardwareDevice* const> hardware,
                             const engine::DeviceRequest& request) const {
  if (stand_in_) return stand_in_->adapter(request);
  std::set<size_t> offered;
  for (const OrtHardwareDevice* each : hardware) offered.insert(index_of(each));
  size_t index = *offered.begin();
  if (offered.size() > 1) {
    if (!host_asks_for_memory_device())
      reject("before ONNX Runtime 1.27, a session must be given one of Pumice's devices, and not {}", offered.size());
    if (const size_t wanted = engine::choose_device(request, vulkan::adapters()); offered.contains(wanted))
      index = wanted;
  }
  engine::check_pick(index, request, vulkan::adapters());
  return index;
}

OrtEp* Factory::create_provider(std::span<const OrtHardwareDevice* const> hardware,
                                const OrtSessionOptions* session_options, const OrtLogger& logger) const {
  const Owned<OrtKeyValuePairs> entries(get<OrtKeyValuePairs*>(api().GetSessionOptionsConfigEntries, session_options));
  if (stand_in_) StandIn::require_alone();
  const engine::ProviderOptions options =
      read_options(stand_in_ ? StandIn::translated(settings_in(entries.get(), "ep.webgpuexecutionprovider."))
                             : settings_in(entries.get(), "ep.pumiceexecutionprovider."),
                   hardware.size() > 1 ? std::optional(index_of(hardware.back())) : std::nullopt);
  Provider::Setup setup{.options = options.session,
                        .compile_for = options.compile_for,
                        .context = context_settings(entries.get(), options),
                        .zeroes_tensors = stand_in_ != nullptr};
  if (!is_virtual_) {
    setup.adapter = pick_adapter(hardware, options.device);
    setup.memory = devices_[stand_in_ ? 0 : setup.adapter].memory.get();
    setup.gpu = runtime::Gpu::shared(setup.adapter);
    const std::string ahead = entry(entries.get(), kCompileAheadEntry);
    setup.options.compile_ahead = ahead.empty() ? engine::compiles_ahead(*setup.gpu) : ahead == "1";
  }
  setup.profile = restricted(is_virtual_ ? described_profile(entries.get()) : setup.gpu->profile(),
                             entry(entries.get(), kRestrictionsEntry));
  engine::check_capabilities(setup.options, setup.profile);
  setup.options.forced_variant = entry(entries.get(), kVariantEntry);
  if (const std::string tile = entry(entries.get(), kWinogradEntry); !tile.empty()) {
    if (tile != "0" && tile != "2" && tile != "4") reject("{} must be 0, 2 or 4, and is '{}'", kWinogradEntry, tile);
    setup.options.winograd_tile = std::stoi(tile);
  }
  const std::filesystem::path tuning_file =
      setup.gpu ? engine::tuning_file_of(*setup.gpu, setup.profile, setup.options) : "";
  const std::string tuning = entry(entries.get(), kTuningEntry);
  setup.options.tuning = tuning.empty() ? engine::read_tuning(tuning_file) : engine::parse_tuning(tuning);
  if (const std::string name = entry(entries.get(), kTraceEntry); !name.empty()) {
    setup.trace = start_trace(name, setup.profile);
    setup.trace->set_tuning_file(platform::full_path(tuning_file));
  }
  return std::make_unique<Provider>(std::move(setup), session_options, kernels_.get(), logger, *logger_).release();
}

}  // namespace pumice::ep
