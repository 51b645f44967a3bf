#include "engine/provider_options.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <filesystem>
#include <initializer_list>
#include <ranges>
#include <string>
#include <utility>

#include "base/error.h"
#include "base/platform.h"

namespace pumice::engine {
namespace {

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpaces = " \t\r\n";
  const size_t first = text.find_first_not_of(kSpaces);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpaces) + 1 - first);
}

// Trimmed and in lower case, whatever the locale.
std::string folded(std::string_view text) {
  std::string result(trimmed(text));
  for (char& c : result) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return result;
}

[[noreturn]] void reject_value(const Setting& setting, std::string_view expected) {
  reject("Pumice's option {} cannot be '{}'; use {}", folded(setting.key), setting.value, expected);
}

template <typename T>
T parse_choice(const Setting& setting, std::initializer_list<std::pair<std::string_view, T>> choices) {
  const std::string value = folded(setting.value);
  for (const auto& [name, choice] : choices) {
    if (value == name) return choice;
  }
  reject_value(setting, fmt::format("one of: {}", fmt::join(std::views::keys(choices), ", ")));
}

bool parse_switch(const Setting& setting) {
  return parse_choice<bool>(setting, {{"true", true}, {"false", false}, {"1", true}, {"0", false}});
}

// Nothing unless all of `text` is one number.
template <typename T>
std::optional<T> to_number(std::string_view text) {
  T number{};
  const char* const end = std::to_address(text.end());
  const auto [stop, error] = std::from_chars(std::to_address(text.begin()), end, number);
  if (error != std::errc() || stop != end) return std::nullopt;
  return number;
}

size_t parse_index(const Setting& setting) {
  if (const auto index = to_number<size_t>(trimmed(setting.value))) return *index;
  reject_value(setting, "a whole number from 0");
}

// MB is decimal and MiB binary. A bare M is binary too, as in Docker and Java.
std::optional<double> bytes_in(std::string_view unit) {
  if (unit.empty() || unit == "b") return 1;
  double decimal = 1;
  double binary = 1;
  for (const std::string prefix : {"k", "m", "g", "t"}) {
    decimal *= 1000;
    binary *= 1024;
    if (unit == prefix + "b") return decimal;
    if (unit == prefix || unit == prefix + "i" || unit == prefix + "ib") return binary;
  }
  return std::nullopt;
}

int64_t parse_size(const Setting& setting) {
  const std::string text = folded(setting.value);
  const size_t unit_start = text.find_last_of("0123456789.") + 1;
  const auto count = to_number<double>(std::string_view(text).substr(0, unit_start));
  const auto unit = bytes_in(trimmed(std::string_view(text).substr(unit_start)));
  const double bytes = count && unit ? *count * *unit : 0;
  if (bytes >= 1 && bytes < 0x1p63) return static_cast<int64_t>(bytes);
  reject_value(setting, "a size above zero, such as 1048576, 512MB, 2 GiB or 1.5g");
}

std::optional<std::filesystem::path> parse_directory(const Setting& setting) {
  const std::string_view text = trimmed(setting.value);
  if (text.empty()) return std::nullopt;
  // Absolute now, since the process may change its directory while the ORT session lives.
  return platform::full_path(std::u8string(text.begin(), text.end()));
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    if (const auto part = trimmed(text.substr(start, end - start)); !part.empty()) parts.push_back(part);
    start = end + 1;
  }
  return parts;
}

std::vector<std::map<std::string, int64_t>> parse_size_sets(const Setting& setting) {
  std::vector<std::map<std::string, int64_t>> sets;
  for (const std::string_view set : split(setting.value, ';')) {
    sets.emplace_back();
    for (const std::string_view entry : split(set, ',')) {
      const std::vector<std::string_view> sides = split(entry, '=');
      const auto size = sides.size() == 2 ? to_number<int32_t>(sides[1]) : std::nullopt;
      if (!size || *size < 0) reject_value(setting, "sets of sizes such as batch=1,length=128;batch=8,length=512");
      sets.back()[std::string(sides[0])] = *size;
    }
  }
  return sets;
}

Preference parse_preference(const Setting& setting) {
  using enum Preference;
  return parse_choice<Preference>(
      setting, {{"default", kDefault}, {"high_performance", kHighPerformance}, {"minimum_power", kMinimumPower}});
}

struct Key {
  std::string_view name;
  void (*apply)(const Setting& setting, ProviderOptions& options);
};

// For DirectML's switches that turn on what Pumice always does.
void check_switch(const Setting& setting, ProviderOptions& /*options*/) { parse_switch(setting); }

constexpr auto kKeys = std::to_array<Key>({
    {"cache_dir", [](auto& setting, auto& options) { options.session.cache_dir = parse_directory(setting); }},
    {"compile_for", [](auto& setting, auto& options) { options.compile_for = parse_size_sets(setting); }},
    {"device_filter",
     [](auto& setting, auto& options) {
       options.device.hardware_only = parse_choice<bool>(setting, {{"gpu", true}, {"any", false}});
     }},
    {"device_id", [](auto& setting, auto& options) { options.device.id = parse_index(setting); }},
    {"disable_graph_fusion", [](auto& setting, auto& options) { options.session.fuse = !parse_switch(setting); }},
    {"disable_memory_arena",
     [](auto& setting, auto& options) { options.session.pool_tensors = !parse_switch(setting); }},
    {"disable_metacommands",
     [](auto& setting, auto& options) { options.session.matrix_units = !parse_switch(setting); }},
    {"enable_cpu_sync_spinning", [](auto& setting, auto& options) { options.session.spin = parse_switch(setting); }},
    {"enable_dynamic_graph_fusion", check_switch},
    {"enable_graph_capture", check_switch},
    {"memory_limit", [](auto& setting, auto& options) { options.session.memory_limit = parse_size(setting); }},
    {"performance_preference",
     [](auto& setting, auto& options) { options.device.preference = parse_preference(setting); }},
    {"precision",
     [](auto& setting, auto& options) {
       options.session.half_precision = parse_choice<bool>(setting, {{"fp32", false}, {"fp16", true}});
       options.gives_precision = true;
     }},
});

}  // namespace

std::optional<std::filesystem::path> default_cache_dir() {
  const auto of_user = platform::user_cache_directory();
  return of_user ? std::optional(*of_user / "pumice") : std::nullopt;
}

ProviderOptions parse_options(std::span<const Setting> settings) {
  ProviderOptions options;
  if (platform::environment_variable("PUMICE_CACHE_DISABLE") != "1") options.session.cache_dir = default_cache_dir();
  for (const Setting& setting : settings) {
    const auto key = std::ranges::find(kKeys, folded(setting.key), &Key::name);
    if (key == kKeys.end()) {
      reject("Pumice has no option '{}'; its options are: {}", setting.key,
             fmt::join(kKeys | std::views::transform(&Key::name), ", "));
    }
    key->apply(setting, options);
  }
  return options;
}

}  // namespace pumice::engine
