// Compiled shaders on disk, a file each. Any failure is only a miss, and processes may share a store freely.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include "base/hash.h"

namespace pumice::runtime {

struct CompiledShader {
  std::vector<uint32_t> spirv;
  std::vector<std::byte> driver_cache;
};

// Thread-safe.
class ShaderStore {
 public:
  // Lives in a folder of its own inside `cache_dir`. Drivers trust the code that they cached, so a folder that
  // another user could write to is not used.
  explicit ShaderStore(const std::filesystem::path& cache_dir);

  std::optional<CompiledShader> load(const Digest& key) const;

  // Trims the store now and then.
  void save(const Digest& key, const CompiledShader& shader) const;

  // Removes the files used longest ago, until the rest fit.
  void trim(uintmax_t max_bytes) const;

 private:
  std::filesystem::path directory_;
  bool usable_;
};

}  // namespace pumice::runtime
