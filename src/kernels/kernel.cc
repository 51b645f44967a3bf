#include "kernels/kernel.h"

namespace pumice::kernels {

std::unique_ptr<Kernel> make_kernel(const Target& target) {
  if (target.node.as<ir::Reduce>()) return make_reduce_kernel(target);
  if (target.node.as<ir::Contract>()) return make_contract_kernel(target);
  if (target.node.as<ir::Attention>()) return make_attention_kernel(target);
  if (target.node.as<ir::Scan>()) return make_scan_kernel(target);
  if (target.node.as<ir::Sort>()) return make_sort_kernel(target);
  return make_map_kernel(target);
}

int vector_width(const ir::Tensor& tensor) { return tensor.storage == ir::DataType::kFloat16 ? 8 : 4; }

}  // namespace pumice::kernels
