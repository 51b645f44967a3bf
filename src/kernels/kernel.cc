#include "kernels/kernel.h"

#include <cmath>

namespace pumice::kernels {

std::unique_ptr<Kernel> make_kernel(const Target& target) {
  if (target.node.as<ir::Reduce>()) return make_reduce_kernel(target);
  if (target.node.as<ir::Contract>()) return make_contract_kernel(target);
  if (target.node.as<ir::Attention>()) return make_attention_kernel(target);
  if (target.node.as<ir::Scan>()) return make_scan_kernel(target);
  if (target.node.as<ir::Sort>()) return make_sort_kernel(target);
  return make_map_kernel(target);
}

int64_t Scaled::operator()(const ir::Dim& extent) const {
  return extent.constant().value_or(static_cast<int64_t>(std::ceil(static_cast<double>((*sizes)(extent)) * factor)));
}

// From an eighth to eight times.
std::vector<Scaled> nearby(ir::Evaluator& sizes) {
  std::vector<Scaled> all;
  for (int step = -12; step <= 12; ++step) all.push_back({&sizes, std::exp2(step / 4.0)});
  return all;
}

int vector_width(const ir::Tensor& tensor) { return tensor.storage == ir::DataType::kFloat16 ? 8 : 4; }

}  // namespace pumice::kernels
