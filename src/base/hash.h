// Hashes of bytes, and of the structure of a value.
#pragma once

#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

namespace pumice {

// A 128-bit hash: wide enough to stand for its input, so equal digests are taken for equal values.
struct Digest {
  uint64_t high = 0;
  uint64_t low = 0;

  static Digest of(std::span<const std::byte> bytes);
  static Digest of(std::string_view text) { return of(std::as_bytes(std::span(text))); }
  // Of a sequence of integers, enumerators and other digests.
  template <typename... Parts>
  static Digest of_all(const Parts&... parts) {
    const std::array all{widened(parts)...};
    return of(std::as_bytes(std::span(all)));
  }

  std::string hex() const;
  auto operator<=>(const Digest&) const = default;

 private:
  static Digest widened(const Digest& digest) { return digest; }
  static Digest widened(auto number) { return {.low = static_cast<uint64_t>(number)}; }
};

// For scrambling bits, and not for telling values apart.
uint64_t hash_bytes(std::span<const std::byte> bytes);

}  // namespace pumice

template <>
struct std::hash<pumice::Digest> {
  size_t operator()(const pumice::Digest& digest) const noexcept { return digest.low; }
};
