#include "runtime/budget.h"

#include <algorithm>

#include "base/error.h"
#include "base/numbers.h"

namespace pumice::runtime {

Budget::Buffer Budget::allocate(int64_t bytes, const char* purpose) {
  const int64_t padded = round_up(std::max<int64_t>(bytes, 1), vulkan::kBufferAlignment);
  const int64_t before = held_.fetch_add(padded);
  // The deleter gives the bytes back, also if this throws.
  const std::shared_ptr<vulkan::Buffer> buffer(new vulkan::Buffer, [this, padded](const vulkan::Buffer* gone) {
    delete gone;
    held_ -= padded;
  });
  if (limit_ && before + padded > *limit_) {
    fail(Fault::kOutOfMemory, "memory_limit is {} bytes and {} are in use, which leaves no room for {} bytes of {}",
         *limit_, before, padded, purpose);
  }
  *buffer = vulkan::Buffer(device_, padded, vulkan::Memory::kDevice);
  return buffer;
}

}  // namespace pumice::runtime
