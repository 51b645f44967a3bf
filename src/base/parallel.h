// Spreads host work over a pool of threads that the whole process shares.
#pragma once

#include <cstddef>
#include <functional>
#include <span>

namespace pumice {

// Calls `body` with each index below `count`, on all cores. The caller takes part, so calls may nest and may come
// from any number of threads. The first exception is rethrown, and the indices not yet started are then skipped.
void parallel_for(size_t count, const std::function<void(size_t)>& body);

// A memcpy that a few threads share when it is large, since one core cannot fill the bus to a GPU.
void parallel_copy(void* to, const void* from, size_t bytes);

struct Copy {
  std::byte* to = nullptr;
  std::span<const std::byte> from;
};
void parallel_copy(std::span<const Copy> copies);

}  // namespace pumice
