// The tables that `pumice tune` leaves for later sessions. Each is a JSON object of strings, and only a cache: a label
// in it can choose among a kernel's variants, and can do nothing else.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string_view>

#include "base/options.h"
#include "hardware/device_profile.h"

namespace pumice::engine {

// In `cache_dir`, or else in the user's cache folder. Its name is a hash of the device and of the `versions` of the
// driver and of Pumice, so a stale table is never read. Empty if there is no folder for it.
std::filesystem::path tuning_file(const std::optional<std::filesystem::path>& cache_dir, const DeviceProfile& profile,
                                  std::string_view versions);

// These give null for a table that is missing, damaged or empty.
std::shared_ptr<const TuningTable> read_tuning(const std::filesystem::path& file);
std::shared_ptr<const TuningTable> parse_tuning(std::string_view json);

}  // namespace pumice::engine
