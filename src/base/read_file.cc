#include "base/read_file.h"

#include <fstream>
#include <system_error>

#include "base/platform.h"

namespace pumice {

std::string read_file(const std::filesystem::path& path, uintmax_t max_bytes) {
  const std::filesystem::path full = platform::full_path(path);
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(full, error);
  if (error || size > max_bytes) return {};
  std::string bytes(size, '\0');
  std::ifstream(full, std::ios::binary).read(bytes.data(), std::ssize(bytes));
  return bytes;
}

}  // namespace pumice
