// Recycles buffers, since ORT allocates and frees its tensors on every run.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "vulkan/buffer.h"

namespace pumice::runtime {

// Returns to its pool when the last holder lets go, so hold it for as long as the GPU uses it.
using PooledBuffer = std::shared_ptr<const vulkan::Buffer>;

// Thread-safe. The buffers that it lends may outlive it.
class BufferPool {
 public:
  using Source = std::function<std::shared_ptr<const vulkan::Buffer>(int64_t bytes)>;

  enum class Fit : uint8_t {
    kLoose,  // Nearby sizes share a buffer.
    kExact,  // No byte is wasted.
  };

  BufferPool(Source source, int64_t max_idle_bytes, Fit fit = Fit::kLoose);
  BufferPool(const BufferPool&) = delete;
  BufferPool& operator=(const BufferPool&) = delete;
  ~BufferPool();

  // A buffer of at least `bytes`.
  PooledBuffer acquire(int64_t bytes);

  int64_t lent_bytes() const;

  // Destroys idle buffers until the rest have at most `bytes`.
  void trim(int64_t bytes = 0) noexcept;

 private:
  class FreeList;

  std::shared_ptr<const vulkan::Buffer> create(int64_t bytes, int64_t rounded_bytes) const;

  Source source_;
  int64_t max_idle_bytes_;
  Fit fit_;
  std::shared_ptr<FreeList> free_list_;
};

// A source that allocates straight from the device, outside any session's budget.
BufferPool::Source buffers_of(vulkan::Device& device, vulkan::Memory memory, const char* label);

}  // namespace pumice::runtime
