#include "runtime/buffer_pool.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/error.h"

namespace pumice::runtime {
namespace {

constexpr size_t kMaxIdleBuffers = 256;

// Few enough that nearby sizes share a buffer: powers of two while waste is cheap, then eight steps to each doubling.
int64_t size_class(int64_t bytes) {
  constexpr int64_t kSmallest = 4096;
  constexpr int64_t kFinerFrom = int64_t{4} << 20;
  const auto power = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::max(bytes, kSmallest))));
  if (power <= kFinerFrom) return power;
  const int64_t step = power / 16;
  return (bytes + step - 1) / step * step;
}

}  // namespace

BufferPool::BufferPool(vulkan::Device& device, vulkan::Memory memory, int64_t max_idle_bytes)
    : device_(device), memory_(memory), max_idle_bytes_(max_idle_bytes) {
  idle_.reserve(kMaxIdleBuffers);  // So that giving back cannot fail.
}

PooledBuffer BufferPool::acquire(int64_t bytes) {
  // A buffer that is too large to be kept gains nothing from rounding.
  const int64_t rounded_bytes = bytes <= max_idle_bytes_ ? size_class(bytes) : bytes;
  auto buffer = bytes <= max_idle_bytes_ ? take_idle(rounded_bytes) : nullptr;
  if (!buffer) buffer = create(bytes, rounded_bytes);
  lent_bytes_ += buffer->size();
  return {buffer.release(), [this](vulkan::Buffer* lent) { give_back(std::unique_ptr<vulkan::Buffer>(lent)); }};
}

void BufferPool::trim() {
  const std::scoped_lock lock(mutex_);
  idle_.clear();
  idle_bytes_ = 0;
}

// The smallest that fits and is at most twice too large. Of equals the latest, which may still be in a cache.
std::unique_ptr<vulkan::Buffer> BufferPool::take_idle(int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  auto best = idle_.end();
  int64_t most_bytes = 2 * bytes;
  for (auto it = idle_.begin(); it != idle_.end(); ++it) {
    const int64_t size = (*it)->size();
    if (size < bytes || size > most_bytes) continue;
    best = it;
    most_bytes = size;
  }
  if (best == idle_.end()) return nullptr;
  auto buffer = std::move(*best);
  idle_.erase(best);
  idle_bytes_ -= buffer->size();
  return buffer;
}

std::unique_ptr<vulkan::Buffer> BufferPool::create(int64_t bytes, int64_t rounded_bytes) {
  try {
    return std::make_unique<vulkan::Buffer>(device_, rounded_bytes, memory_);
  } catch (const Error& error) {
    if (error.fault() != Fault::kOutOfMemory) throw;
  }
  trim();
  return std::make_unique<vulkan::Buffer>(device_, bytes, memory_);
}

void BufferPool::give_back(std::unique_ptr<vulkan::Buffer> buffer) noexcept {
  const int64_t bytes = buffer->size();
  lent_bytes_ -= bytes;
  if (bytes > max_idle_bytes_) return;

  const std::scoped_lock lock(mutex_);
  while (idle_.size() == kMaxIdleBuffers || idle_bytes_ + bytes > max_idle_bytes_) {
    idle_bytes_ -= idle_.front()->size();
    idle_.erase(idle_.begin());
  }
  idle_bytes_ += bytes;
  idle_.push_back(std::move(buffer));
}

}  // namespace pumice::runtime
