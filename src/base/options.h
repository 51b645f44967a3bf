// The provider options that reach the compiler and the runtime.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace pumice {

struct Options {
  bool half_precision = false;                     // Store a float32 model's weights and activations in fp16.
  bool fuse = true;                                // Off: every node stores its result.
  bool matrix_units = true;                        // Off: the plain Contract core.
  std::optional<int64_t> memory_limit;             // Bytes of weights and working memory that one ORT session may hold.
  std::optional<std::filesystem::path> cache_dir;  // Where compiled shaders are kept between processes.
};

}  // namespace pumice
