// Recycles buffers, since ORT allocates and frees its tensors on every run.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "vulkan/buffer.h"

namespace pumice::runtime {

// Returns to its pool when the last holder lets go, so hold it for as long as the GPU uses it.
using PooledBuffer = std::shared_ptr<const vulkan::Buffer>;

// Thread-safe. It must outlive the buffers that it lends.
class BufferPool {
 public:
  BufferPool(vulkan::Device& device, vulkan::Memory memory, int64_t max_idle_bytes);

  // A buffer of at least `bytes`.
  PooledBuffer acquire(int64_t bytes);

  int64_t lent_bytes() const { return lent_bytes_; }

  // Destroys the idle buffers.
  void trim();

 private:
  std::unique_ptr<vulkan::Buffer> take_idle(int64_t bytes);
  std::unique_ptr<vulkan::Buffer> create(int64_t bytes, int64_t rounded_bytes);
  void give_back(std::unique_ptr<vulkan::Buffer> buffer) noexcept;

  vulkan::Device& device_;
  vulkan::Memory memory_;
  int64_t max_idle_bytes_;
  std::atomic<int64_t> lent_bytes_ = 0;

  std::mutex mutex_;
  std::vector<std::unique_ptr<vulkan::Buffer>> idle_;  // Longest idle first.
  int64_t idle_bytes_ = 0;
};

}  // namespace pumice::runtime
