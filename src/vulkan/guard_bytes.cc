#include "vulkan/guard_bytes.h"

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <utility>

#include "base/error.h"
#include "base/platform.h"
#include "vulkan/buffer.h"

namespace pumice::vulkan {
namespace {

struct Watched {
  std::span<std::byte> contents;
  std::string label;

  std::array<std::span<std::byte>, 2> sides() const {
    const auto length = static_cast<size_t>(guard_bytes());
    return {std::span(contents.data() - length, length), std::span(contents.data() + contents.size(), length)};
  }
};

struct Watchlist {
  std::mutex mutex;
  std::map<const void*, Watched> buffers;
};

// Never destroyed, because ONNX Runtime may free tensors while static objects are being destroyed.
Watchlist& watchlist() {
  static Watchlist& list = *new Watchlist;
  return list;
}

}  // namespace

int64_t guard_bytes() {
  static const int64_t bytes = platform::environment_variable("PUMICE_GUARD_BYTES") == "1" ? kBufferAlignment : 0;
  return bytes;
}

bool is_intact(std::span<const std::byte> bytes) {
  return std::ranges::count(bytes, kGuardPattern) == std::ssize(bytes);
}

void watch_guard_bytes(const void* buffer, std::span<std::byte> contents, std::string label) {
  Watched watched{contents, std::move(label)};
  for (const auto side : watched.sides()) std::ranges::fill(side, kGuardPattern);
  const std::scoped_lock lock(watchlist().mutex);
  watchlist().buffers.emplace(buffer, std::move(watched));
}

void forget_guard_bytes(const void* buffer) {
  const std::scoped_lock lock(watchlist().mutex);
  watchlist().buffers.erase(buffer);
}

void check_guard_bytes() {
  const std::scoped_lock lock(watchlist().mutex);
  for (const auto& [buffer, watched] : watchlist().buffers) {
    for (const auto side : watched.sides()) {
      if (is_intact(side)) continue;
      std::ranges::fill(side, kGuardPattern);
      fail(Fault::kInternal, "internal error in Pumice: the GPU wrote {} a buffer of {} bytes ({})",
           side.data() < watched.contents.data() ? "before" : "past", watched.contents.size(), watched.label);
    }
  }
}

}  // namespace pumice::vulkan
