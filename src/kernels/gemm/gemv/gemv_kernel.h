// GEMV: the product of a few rows and a packed weight, without matrix units. It is what a language model decodes with.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "kernels/gemm/strategy.h"

namespace pumice::kernels::gemm {

// Its codes are padded to a multiple of this along K.
constexpr int kGemvCodeAlignment = 32;
// The columns of a quantised weight that lie together.
constexpr int kGemvCodePanel = 32;

// The order in which it wants a quantised weight, as Strategy::quantized_layout gives it.
std::optional<QuantizedLayout> gemv_code_layout(int bits, int64_t block);

// For a product of floats whose weight was packed by `strategy`, which `packs_for_gemv`.
std::unique_ptr<Kernel> make_gemv_kernel(const Target& target, const Strategy& strategy);

}  // namespace pumice::kernels::gemm
