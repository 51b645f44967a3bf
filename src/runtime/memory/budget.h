// The device memory that one ORT session holds, kept within `memory_limit`.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "vulkan/buffer.h"

namespace pumice::runtime {

// Thread-safe. Its buffers may outlive it.
class Budget {
 public:
  using Buffer = std::shared_ptr<const vulkan::Buffer>;

  // When an allocation would pass the limit, `drop_caches` is called, and the allocation is tried once more.
  Budget(vulkan::Device& device, std::optional<int64_t> limit, std::function<void()> drop_caches)
      : device_(device), limit_(limit), drop_caches_(std::move(drop_caches)) {}

  // `purpose` labels the buffer, or the error when there is no room.
  Buffer allocate(int64_t bytes, const std::string& purpose, vulkan::Memory memory = vulkan::Memory::kDevice);

  // Whether that many bytes would fit now, with the caches as they are.
  bool has_room_for(int64_t bytes) const { return !limit_ || bytes <= *limit_ - *held_; }

 private:
  bool try_to_charge(int64_t bytes);

  vulkan::Device& device_;
  std::optional<int64_t> limit_;
  std::function<void()> drop_caches_;
  std::shared_ptr<std::atomic<int64_t>> held_ = std::make_shared<std::atomic<int64_t>>(0);
};

}  // namespace pumice::runtime
