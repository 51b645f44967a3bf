// Integer rounding.
#pragma once

#include <cstdint>

namespace pumice {

// For a positive divisor.
constexpr int64_t floor_div(int64_t a, int64_t divisor) { return a / divisor - (a % divisor < 0 ? 1 : 0); }
constexpr int64_t ceil_div(int64_t a, int64_t divisor) { return a / divisor + (a % divisor > 0 ? 1 : 0); }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

// Two's complement, like the GPU.
constexpr int64_t wrapping_add(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
}
constexpr int64_t wrapping_mul(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
}

}  // namespace pumice
