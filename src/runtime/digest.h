// A 128-bit hash: wide enough to stand for its input in a cache.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace pumice::runtime {

struct Digest {
  uint64_t high = 0;
  uint64_t low = 0;

  static Digest of(std::span<const std::byte> bytes);
  static Digest of(std::string_view text) { return of(std::as_bytes(std::span(text))); }

  std::string hex() const;
  auto operator<=>(const Digest&) const = default;
};

}  // namespace pumice::runtime
