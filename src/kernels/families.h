// The kernel for each primitive, and what they share in choosing their variants.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "kernels/kernel.h"

namespace pumice::kernels {

std::unique_ptr<Kernel> make_map_kernel(const Target& target);
std::unique_ptr<Kernel> make_reduce_kernel(const Target& target);
std::unique_ptr<Kernel> make_gemm_kernel(const Target& target);
std::unique_ptr<Kernel> make_attention_kernel(const Target& target);
std::unique_ptr<Kernel> make_scan_kernel(const Target& target);
std::unique_ptr<Kernel> make_sort_kernel(const Target& target);
std::unique_ptr<Kernel> make_transform_kernel(const Target& target);

// A variant counts as clearly smaller than another if it needs at most this share of its registers.
constexpr double kClearlySmaller = 0.85;

// The end of a variant's label. Empty where the device has only one size of subgroup, or the variant asks for none.
std::string subgroup_label(const DeviceProfile& profile, int subgroup_size);

// Evaluates extents as if the free ones were `factor` times as large.
struct ScaledSizes {
  ir::Evaluator* sizes = nullptr;
  double factor = 1;

  int64_t operator()(const ir::Dim& extent) const;
};

// From an eighth of the given sizes to eight times them, the nearest first.
std::vector<ScaledSizes> nearby(ir::Evaluator& sizes);

}  // namespace pumice::kernels
