// A compute shader, compiled for one device.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "vulkan/device.h"
#include "vulkan/owned.h"

namespace pumice::vulkan {

struct PipelineSettings {
  int subgroup_size = 0;      // Requires full subgroups of this size. 0 leaves the choice to the driver.
  bool is_divisible = false;  // The specialization constant with which its grid may be dispatched in pieces.
  std::string label;          // Its name in a GPU capture.
};

// A pipeline has no descriptor sets. Its only arguments are push constants, up to the profile's `push_constant_bytes`.
class Pipeline {
 public:
  // `driver_cache`, if given empty, receives the driver's compiled code. Passing that in again, on an adapter with the
  // same `cache_key`, saves compiling.
  Pipeline(Device& device, std::span<const uint32_t> spirv, const PipelineSettings& settings,
           std::vector<std::byte>* driver_cache = nullptr);

  VkPipeline_T* handle() const { return pipeline_.get(); }
  // How much it spills registers to memory, in the driver's own unit. 0 also where the driver was not asked.
  int64_t spills() const { return spills_; }

 private:
  Owned<VkPipeline_T> pipeline_;
  int64_t spills_ = 0;
};

}  // namespace pumice::vulkan
