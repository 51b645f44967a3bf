#include "runtime/memory/budget.h"

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "base/numbers.h"

namespace pumice::runtime {

bool Budget::try_to_charge(int64_t bytes) {
  const int64_t limit = limit_.value_or(std::numeric_limits<int64_t>::max());
  for (int64_t held = *held_; bytes <= limit - held;) {
    if (held_->compare_exchange_weak(held, held + bytes)) return true;
  }
  return false;
}

Budget::Buffer Budget::allocate(int64_t bytes, const std::string& purpose, vulkan::Memory memory) {
  struct Charged {
    std::shared_ptr<std::atomic<int64_t>> held;
    int64_t bytes = 0;
    vulkan::Buffer buffer;

    ~Charged() {
      buffer = {};
      *held -= bytes;
    }
  };
  const auto charged = std::make_shared<Charged>();
  charged->held = held_;

  const int64_t padded = round_up(std::max<int64_t>(bytes, 1), vulkan::kBufferAlignment);
  if (!try_to_charge(padded)) {
    drop_caches_();
    if (!try_to_charge(padded)) {
      const int64_t limit = limit_.value_or(std::numeric_limits<int64_t>::max());
      fail(Fault::kOutOfMemory,
           "out of memory: asked for {} bytes of {}, but memory_limit is {} bytes and {} are available", padded,
           purpose, limit, limit - *held_);
    }
  }
  charged->bytes = padded;
  charged->buffer = vulkan::Buffer(device_, padded, memory, purpose);
  return {charged, &charged->buffer};
}

}  // namespace pumice::runtime
