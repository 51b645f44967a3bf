// GEMV on matrix units: the product of a few rows and a weight that is packed for the `mma` strategy.
#pragma once

#include <memory>

#include "kernels/gemm/registers/fragment_order.h"
#include "kernels/kernel.h"

namespace pumice::kernels::gemm {

// For an order that takes chunks. It takes up to a fragment's rows.
std::unique_ptr<Kernel> make_mma_gemv_kernel(const Target& target, const FragmentOrder& order);

}  // namespace pumice::kernels::gemm
