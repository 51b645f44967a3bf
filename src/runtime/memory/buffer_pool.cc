#include "runtime/memory/buffer_pool.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <mutex>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/numbers.h"
#include "vulkan/guard_bytes.h"

namespace pumice::runtime {
namespace {

constexpr size_t kMaxIdleBuffers = 256;

// Rounds a size up, so that nearby sizes can share a buffer. Small sizes go to a power of two. For large ones that
// would waste too much, so they have eight classes to each doubling.
int64_t size_class(int64_t bytes) {
  constexpr int64_t kSmallest = 4096;
  constexpr int64_t kFinerFrom = int64_t{4} << 20;
  const auto power = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::max(bytes, kSmallest))));
  if (power <= kFinerFrom) return power;
  return round_up(bytes, power / 16);
}

}  // namespace

// The idle buffers. Each buffer in use shares ownership of this list, so it can be returned even after the pool is
// gone.
class BufferPool::FreeList {
 public:
  using Buffer = std::shared_ptr<const vulkan::Buffer>;

  explicit FreeList(int64_t capacity) : capacity_(capacity) {
    idle_.reserve(kMaxIdleBuffers);  // So that giving back cannot fail.
  }

  // Takes the smallest buffer within the range of sizes, or gives null. Among equals it takes the one that was returned
  // last, which may still be in the GPU's cache.
  Buffer take(int64_t least_bytes, int64_t most_bytes) {
    const std::scoped_lock lock(mutex_);
    auto best = idle_.end();
    for (auto it = idle_.begin(); it != idle_.end(); ++it) {
      const int64_t size = (*it)->size();
      if (size < least_bytes || size > most_bytes) continue;
      best = it;
      most_bytes = size;
    }
    if (best == idle_.end()) return nullptr;
    Buffer buffer = std::move(*best);
    idle_.erase(best);
    idle_bytes_ -= buffer->size();
    return buffer;
  }

  void give_back(Buffer buffer) noexcept {
    const int64_t bytes = buffer->size();
    lent_bytes -= bytes;
    const std::scoped_lock lock(mutex_);
    if (bytes > capacity_) return;
    if (idle_.size() == kMaxIdleBuffers) drop_oldest();
    while (idle_bytes_ + bytes > capacity_) drop_oldest();
    idle_bytes_ += bytes;
    idle_.push_back(std::move(buffer));
  }

  void trim(int64_t bytes) noexcept {
    const std::scoped_lock lock(mutex_);
    while (idle_bytes_ > bytes) drop_oldest();
  }

  void close() noexcept {
    const std::scoped_lock lock(mutex_);
    idle_.clear();
    capacity_ = idle_bytes_ = 0;
  }

  std::atomic<int64_t> lent_bytes = 0;

 private:
  void drop_oldest() noexcept {
    idle_bytes_ -= idle_.front()->size();
    idle_.erase(idle_.begin());
  }

  std::mutex mutex_;
  int64_t capacity_;
  std::vector<Buffer> idle_;  // Longest idle first.
  int64_t idle_bytes_ = 0;
};

BufferPool::BufferPool(Source source, int64_t max_idle_bytes, Fit fit)
    : source_(std::move(source)),
      // Guard bytes must lie right beside the bytes in use, so with them no buffer is rounded up or used again.
      max_idle_bytes_(vulkan::guard_bytes() > 0 ? 0 : max_idle_bytes),
      fit_(fit),
      free_list_(std::make_shared<FreeList>(max_idle_bytes_)) {}

BufferPool::~BufferPool() { free_list_->close(); }

PooledBuffer BufferPool::acquire(int64_t bytes) {
  // A buffer that is too large to be kept gains nothing from rounding.
  const bool is_loose = fit_ == Fit::kLoose && bytes <= max_idle_bytes_;
  const int64_t rounded_bytes = is_loose ? size_class(bytes) : bytes;
  FreeList::Buffer buffer = free_list_->take(rounded_bytes, is_loose ? 2 * rounded_bytes : bytes);
  if (!buffer) buffer = create(bytes, rounded_bytes);
  free_list_->lent_bytes += buffer->size();
  const vulkan::Buffer* lent = buffer.get();
  return {lent, [free_list = free_list_, owner = std::move(buffer)](const vulkan::Buffer*) mutable {
            free_list->give_back(std::move(owner));
          }};
}

int64_t BufferPool::lent_bytes() const { return free_list_->lent_bytes; }

void BufferPool::trim(int64_t bytes) noexcept { free_list_->trim(bytes); }

std::shared_ptr<const vulkan::Buffer> BufferPool::create(int64_t bytes, int64_t rounded_bytes) const {
  try {
    return source_(rounded_bytes);
  } catch (const Error& error) {
    if (error.fault() != Fault::kOutOfMemory || bytes == rounded_bytes) throw;
  }
  return source_(bytes);
}

BufferPool::Source buffers_of(vulkan::Device& device, vulkan::Memory memory, const char* label) {
  return [&device, memory, label](int64_t bytes) {
    return std::make_shared<const vulkan::Buffer>(device, bytes, memory, label);
  };
}

}  // namespace pumice::runtime
