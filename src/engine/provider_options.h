// Reads the provider options, which users give as text.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string_view>

#include "base/options.h"

namespace pumice::engine {

enum class Preference : uint8_t { kDefault, kHighPerformance, kMinimumPower };

struct DeviceRequest {
  std::optional<size_t> id;
  Preference preference = Preference::kDefault;
  bool hardware_only = false;  // No software driver.
};

struct ProviderOptions {
  DeviceRequest device;
  Options session;
  bool gives_precision = false;  // Otherwise a compiled model has its own.
  // The sets of free sizes, by their names, for which a session compiles as it opens.
  std::vector<std::map<std::string, int64_t>> compile_for;
};

struct Setting {
  std::string_view key;
  std::string_view value;  // UTF-8.
};

// In the user's cache folder. Absent if there is none.
std::optional<std::filesystem::path> default_cache_dir();

// Rejects an unknown key or value with a message that lists the valid ones.
ProviderOptions parse_options(std::span<const Setting> settings);

}  // namespace pumice::engine
