// Memory that shaders reach by address, on the device or on the host.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "vulkan/device.h"

struct VkBuffer_T;
struct VmaAllocation_T;

namespace pumice::vulkan {

constexpr int64_t kBufferAlignment = 256;

// All but kHost count in `device_bytes`, and lie in the same memory unless that is unified.
enum class Memory : uint8_t {
  kDevice,     // The transfer queue may not use it.
  kUploaded,   // The host writes it once. With unified memory it is mapped where that costs the GPU nothing.
  kExchanged,  // The host writes and reads it. With unified memory it is mapped and cached.
  kHost,       // Staging: mapped, coherent, and cached where possible. Counted in `staging_bytes`.
};

// Move-only. Its contents start undefined.
class Buffer {
 public:
  Buffer() = default;
  // Fails with Fault::kOutOfMemory if there is no room. `label` is its name in a GPU capture.
  Buffer(Device& device, int64_t bytes, Memory memory, const std::string& label = {});
  // Wraps a buffer of the application's, which goes on owning it.
  Buffer(Device& device, VkBuffer_T* buffer, int64_t bytes);

  // A multiple of kBufferAlignment, unless the buffer is the application's.
  uint64_t address() const { return buffer_ ? address_ : 0; }
  int64_t size() const { return buffer_ ? buffer_.get_deleter().bytes : 0; }
  // Null unless its kind of Memory is mapped, or in the test mode of guard_bytes.h.
  std::byte* mapped() const { return buffer_ ? mapped_ : nullptr; }
  // Whether the host is to copy straight to and from `mapped`, while no submission uses the buffer.
  bool is_copied_in_place() const { return is_copied_in_place_; }
  VkBuffer_T* handle() const { return buffer_.get(); }

 private:
  struct Release {
    const Context* context;
    VmaAllocation_T* allocation;  // Null if the buffer is the application's.
    int64_t bytes;
    Memory memory;

    void operator()(VkBuffer_T* buffer) const;
  };

  std::unique_ptr<VkBuffer_T, Release> buffer_;
  uint64_t address_ = 0;
  std::byte* mapped_ = nullptr;
  bool is_copied_in_place_ = false;
};

// Part of a buffer, which it does not own. An empty region needs no buffer.
struct Region {
  const Buffer* buffer = nullptr;
  int64_t offset = 0;
  int64_t bytes = 0;

  uint64_t address() const { return buffer != nullptr ? buffer->address() + offset : 0; }
  Region part(int64_t first, int64_t count) const { return {buffer, offset + first, count}; }
};

}  // namespace pumice::vulkan
