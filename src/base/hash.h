// Hashes that stand for the structure of a value.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>

namespace pumice {

uint64_t hash_bytes(std::span<const std::byte> bytes, uint64_t seed = 0);

inline uint64_t hash_words(std::initializer_list<uint64_t> words) {
  return hash_bytes(std::as_bytes(std::span(words.begin(), words.size())));
}

}  // namespace pumice
