// The device memory that one ORT session holds for its weights and its runs, kept within `memory_limit`.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

#include "vulkan/buffer.h"

namespace pumice::runtime {

// Thread-safe. It must outlive its buffers.
class Budget {
 public:
  using Buffer = std::shared_ptr<const vulkan::Buffer>;

  Budget(vulkan::Device& device, std::optional<int64_t> limit) : device_(device), limit_(limit) {}

  // `purpose` is for the error when there is no room.
  Buffer allocate(int64_t bytes, const char* purpose);

 private:
  vulkan::Device& device_;
  std::optional<int64_t> limit_;
  std::atomic<int64_t> held_ = 0;
};

}  // namespace pumice::runtime
