#include "engine/tuning.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/hash.h"
#include "base/read_file.h"
#include "engine/provider_options.h"
#include "hardware/description.h"

namespace pumice::engine {

std::filesystem::path tuning_file(const std::optional<std::filesystem::path>& cache_dir, const DeviceProfile& profile,
                                  std::string_view versions) {
  const auto directory = cache_dir ? cache_dir : default_cache_dir();
  if (!directory) return {};
  const Digest name = Digest::of(fmt::format("{}\n{}", versions, to_json(profile)));
  return *directory / "pumice-tuning" / (name.hex() + ".json");
}

std::shared_ptr<const TuningTable> read_tuning(const std::filesystem::path& file) {
  constexpr uintmax_t kMaxBytes = uintmax_t{16} << 20;
  return parse_tuning(read_file(file, kMaxBytes));
}

std::shared_ptr<const TuningTable> parse_tuning(std::string_view json) {
  const auto table = nlohmann::json::parse(json, nullptr, /*allow_exceptions=*/false);
  const auto is_label = [](const nlohmann::json& value) { return value.is_string(); };
  if (!table.is_object() || table.empty() || !std::all_of(table.begin(), table.end(), is_label)) return nullptr;
  return std::make_shared<const TuningTable>(table.get<TuningTable>());
}

}  // namespace pumice::engine
