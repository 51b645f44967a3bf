#include "kernels/families.h"

#include <cmath>

#include "kernels/reduce/stencil_kernel.h"

namespace pumice::kernels {

std::unique_ptr<Kernel> make_kernel(const Target& target) {
  return target.node.visit([&](const ir::Map&) { return make_map_kernel(target); },
                           [&](const ir::Reduce&) { return with_stencil(target, make_reduce_kernel(target)); },
                           [&](const ir::Contract&) { return make_gemm_kernel(target); },
                           [&](const ir::Attention&) { return make_attention_kernel(target); },
                           [&](const ir::Scan&) { return make_scan_kernel(target); },
                           [&](const ir::Sort&) { return make_sort_kernel(target); },
                           [&](const ir::Transform&) { return make_transform_kernel(target); });
}

std::string subgroup_label(const DeviceProfile& profile, int subgroup_size) {
  return profile.min_subgroup_size == 0 || subgroup_size == 0 ? "" : " subgroup=" + std::to_string(subgroup_size);
}

int64_t ScaledSizes::operator()(const ir::Dim& extent) const {
  return extent.constant().value_or(static_cast<int64_t>(std::ceil(static_cast<double>((*sizes)(extent)) * factor)));
}

std::vector<ScaledSizes> nearby(ir::Evaluator& sizes) {
  constexpr int kOctaves = 3;
  constexpr int kStepsInOctave = 16;  // A GEMM's best tile can change with every wave of workgroups.
  std::vector<ScaledSizes> all{{&sizes}};
  for (int step = 1; step <= kOctaves * kStepsInOctave; ++step) {
    for (const double sign : {1, -1}) all.push_back({&sizes, std::exp2(sign * step / kStepsInOctave)});
  }
  return all;
}

}  // namespace pumice::kernels
