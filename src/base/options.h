// The provider options that reach the compiler and the runtime.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>

namespace pumice {

// From CompiledNode::tuning_key to the label of the variant that was timed to be the fastest.
using TuningTable = std::map<std::string, std::string>;

struct Options {
  bool half_precision = false;          // Store a float32 model's weights and activations in fp16.
  bool fuse = true;                     // Off: every node stores its result.
  bool matrix_units = true;             // Off: GEMMs and attention use plain multiply-adds.
  bool pool_tensors = true;             // Off: the memory of an input or output goes back as soon as it is freed.
  bool compile_ahead = false;           // After a run, the shaders for other sizes compile in the background.
  std::optional<bool> spin;             // Whether a thread spins while it waits for a run. Unset: only at first.
  std::optional<int64_t> memory_limit;  // Bytes of device memory that one ORT session may hold.
  std::string forced_variant;           // For tests: each kernel that has a variant with this label uses it.
  // For tests: each convolution that can takes Winograd's algorithm with tiles of this size, or with 0 none does.
  std::optional<int> winograd_tile;
  std::optional<std::filesystem::path> cache_dir;  // Where compiled shaders are kept between processes.
  std::shared_ptr<const TuningTable> tuning;       // May be null.
};

}  // namespace pumice
