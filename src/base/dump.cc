#include "base/dump.h"

#include <fmt/format.h>
#include <fmt/std.h>

#include <algorithm>
#include <atomic>
#include <cctype>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <string>
#include <system_error>

#include "base/platform.h"

namespace pumice {
namespace {

constexpr const char* kDumpVariable = "PUMICE_DUMP";

// Names may come from a model, where slashes and colons are common.
std::string as_file_name(std::string_view name) {
  constexpr size_t kMaxLength = 200;
  std::string safe(name.substr(0, kMaxLength));
  std::ranges::replace_if(safe, [](unsigned char c) { return std::isalnum(c) == 0 && c != '.' && c != '-'; }, '_');
  return safe;
}

}  // namespace

bool dumping() { return platform::environment_variable(kDumpVariable).has_value(); }

void dump(std::string_view name, std::string_view text) {
  const auto directory = platform::environment_path(kDumpVariable);
  if (!directory) return;

  static std::atomic<int> next_number;
  const auto path = platform::full_path(*directory / fmt::format("{:04}-{}", next_number++, as_file_name(name)));
  std::error_code ignored;  // The write then fails too.
  std::filesystem::create_directories(path.parent_path(), ignored);
  std::ofstream file(path, std::ios::binary);
  file << text << std::flush;
  if (!file) fmt::print(stderr, "Pumice: cannot write {} for {}\n", path, kDumpVariable);
}

}  // namespace pumice
