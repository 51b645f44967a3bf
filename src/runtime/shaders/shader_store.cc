#include "runtime/shaders/shader_store.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <fstream>
#include <functional>
#include <random>
#include <span>
#include <system_error>

#include "base/platform.h"
#include "base/read_file.h"

namespace pumice::runtime {
namespace {

namespace fs = std::filesystem;

constexpr uintmax_t kMaxStoreBytes = uintmax_t{256} << 20;
constexpr uintmax_t kMaxFileBytes = uintmax_t{32} << 20;
constexpr int kSavesBetweenTrims = 64;

// A file is this, then the SPIR-V, then the driver's data.
struct Header {
  Digest checksum;  // Of all that follows it.
  Digest key;
  uint64_t spirv_words;
};

Digest checksum_of(std::span<const std::byte> file) { return Digest::of(file.subspan(sizeof(Header::checksum))); }

std::vector<std::byte> encode(const Digest& key, const CompiledShader& shader) {
  const auto spirv = std::as_bytes(std::span(shader.spirv));
  std::vector<std::byte> file(sizeof(Header) + spirv.size() + shader.driver_cache.size());
  std::ranges::copy(shader.driver_cache, std::ranges::copy(spirv, file.begin() + sizeof(Header)).out);

  Header header{.key = key, .spirv_words = shader.spirv.size()};
  std::memcpy(file.data(), &header, sizeof header);
  header.checksum = checksum_of(file);
  std::memcpy(file.data(), &header, sizeof header);
  return file;
}

std::optional<CompiledShader> decode(const Digest& key, std::span<const std::byte> file) {
  if (file.size() < sizeof(Header)) return std::nullopt;
  Header header{};
  std::memcpy(&header, file.data(), sizeof header);
  const auto body = file.subspan(sizeof header);
  if (header.checksum != checksum_of(file) || header.key != key) return std::nullopt;
  if (header.spirv_words == 0 || header.spirv_words > body.size() / sizeof(uint32_t)) return std::nullopt;

  const auto spirv = body.first(header.spirv_words * sizeof(uint32_t));
  const auto driver_cache = body.subspan(spirv.size());
  CompiledShader shader{std::vector<uint32_t>(header.spirv_words), {driver_cache.begin(), driver_cache.end()}};
  std::memcpy(shader.spirv.data(), spirv.data(), spirv.size());
  return shader;
}

// Writes under another name and then renames, so readers see the old file or the new one. If a killed process leaves
// its draft behind, `trim` removes that in time, like any unused file.
void replace_file(const fs::path& path, std::span<const std::byte> bytes) {
  fs::path draft = path;
  draft += fmt::format(".{:08x}", std::random_device()());
  std::ofstream file(draft, std::ios::binary);
  file.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
  file.close();

  std::error_code error;
  fs::permissions(draft, fs::perms::owner_read | fs::perms::owner_write, error);
  if (file) fs::rename(draft, path, error);
  if (!file || error) fs::remove(draft, error);
}

}  // namespace

ShaderStore::ShaderStore(const fs::path& cache_dir)
    : directory_(cache_dir / "pumice-shaders-1"), usable_(platform::make_private_directory(directory_)) {}

std::optional<CompiledShader> ShaderStore::load(const Digest& key) const {
  if (!usable_) return std::nullopt;
  const fs::path path = platform::full_path(directory_ / key.hex());
  const std::string file = read_file(path, kMaxFileBytes);
  auto shader = decode(key, std::as_bytes(std::span(file)));
  std::error_code ignored;
  if (shader) fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);  // For `trim`.
  return shader;
}

void ShaderStore::save(const Digest& key, const CompiledShader& shader) const {
  if (!usable_) return;
  const std::vector<std::byte> file = encode(key, shader);
  if (file.size() <= kMaxFileBytes) replace_file(platform::full_path(directory_ / key.hex()), file);

  static std::atomic<uint64_t> saves;
  if (saves++ % kSavesBetweenTrims == 0) trim(kMaxStoreBytes);
}

void ShaderStore::trim(uintmax_t max_bytes) const {
  if (!usable_) return;
  struct File {
    fs::file_time_type used;
    uintmax_t bytes;
    fs::path path;
  };
  std::vector<File> files;
  std::error_code error;
  for (const fs::path& path : platform::files_in(directory_)) {
    File file{fs::last_write_time(path, error), fs::file_size(path, error), path};
    if (!error) files.push_back(std::move(file));
  }

  std::ranges::sort(files, std::greater(), &File::used);
  uintmax_t total_bytes = 0;
  for (const File& file : files) {
    total_bytes += file.bytes;
    if (total_bytes > max_bytes) fs::remove(file.path, error);
  }
}

}  // namespace pumice::runtime
