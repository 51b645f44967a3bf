// The stored form of one partition of a compiled model. docs/compiled-models.md defines the format.
//
// What lasts is the partition's nodes and weights, which suit any device and any later Pumice. Its shaders serve only
// the GPU, driver and Pumice that compiled them, and any other compiles its own.
#pragma once

#include <functional>
#include <set>
#include <span>

#include "ops/model.h"
#include "runtime/shaders/shader_archive.h"

namespace pumice::engine {

struct CompiledModel {
  ops::Model model;
  std::set<ir::DataType> types;  // Of all its values, which a device must be able to store.
  bool half_precision = false;
  runtime::CompiledShaders shaders;
};

// Hands the bytes to `sink`, a piece at a time. Returns their checksum.
Digest write_compiled_model(const CompiledModel& compiled, const std::function<void(std::span<const std::byte>)>& sink);

// The constants borrow from `file`. It rejects a file that is damaged or of a later version, and trusts nothing in it.
CompiledModel read_compiled_model(std::span<const std::byte> file);

// As writing returned it, for a file that can be read.
Digest checksum_of_compiled_model(std::span<const std::byte> file);

}  // namespace pumice::engine
