// The order in which a GEMM strategy wants a weight in memory, as data.
//
// An element's coordinates n and k are each written in a mixed radix, and the digits are then laid out in any order.
// For example, {{kN, 32}, {kK, 1}, {kN, 1, 32}} is an array [n / 32][k][n % 32]: panels of 32 columns, each row-major.
#pragma once

#include <cstdint>
#include <vector>

#include "ir/dim.h"

namespace pumice::kernels::gemm {

// The digit `coordinate / place % radix`.
struct Digit {
  enum Of : uint8_t { kN, kK } of{};
  int64_t place = 0;
  int64_t radix = 0;  // 0 for the leading digit, which takes whatever is left.
};

// Outermost first, after the batch. Digits that are left out are 0, so one element stands for all that differ in them.
using PackedLayout = std::vector<Digit>;

// For a weight that stays quantised.
struct QuantizedLayout {
  PackedLayout codes;        // Of 32-bit words, each with neighbouring codes along K.
  PackedLayout scales;       // One for each column and block.
  PackedLayout zero_points;  // Of 32-bit words, each with those of four neighbouring columns.
  // The place of the lowest bit of code `k` in its word.
  ir::Dim (*shift_of)(const ir::Dim& k, int bits) = nullptr;
};

}  // namespace pumice::kernels::gemm
