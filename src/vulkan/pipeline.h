// A compute shader, compiled for one device.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "vulkan/device.h"
#include "vulkan/owned.h"

namespace pumice::vulkan {

// It has no descriptor sets. Its only arguments are push constants, up to the profile's `push_constant_bytes`.
class Pipeline {
 public:
  // A `subgroup_size` of 0 leaves the choice to the driver; any other is required, with full subgroups.
  // `driver_cache`, if given, receives the driver's compiled code. Passing that in again, on an adapter with the same
  // `cache_key`, saves compiling.
  Pipeline(Device& device, std::span<const uint32_t> spirv, int subgroup_size,
           std::vector<std::byte>* driver_cache = nullptr);

  VkPipeline_T* handle() const { return pipeline_.get(); }

 private:
  Owned<VkPipeline_T> pipeline_;
};

}  // namespace pumice::vulkan
