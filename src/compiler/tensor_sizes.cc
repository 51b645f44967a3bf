#include "compiler/tensor_sizes.h"

#include <algorithm>
#include <unordered_map>

#include "kernels/index_width.h"

namespace pumice::compiler {

TensorSizes::TensorSizes(const ir::Graph& graph) : graph_(graph), fixed_{std::vector<int64_t>(graph.tensors.size())} {
  std::vector<Group> fixed;
  std::unordered_map<Digest, size_t> places;
  for (const ir::TensorId id : ir::iota(graph.tensors.size())) {
    const ir::Tensor& tensor = graph.tensors[id];
    Digest hash = Digest::of_all(tensor.storage);
    for (const ir::Dim& size : tensor.shape) hash = Digest::of_all(hash, size.hash());
    std::vector<Group>& groups = is_static(tensor.shape) ? fixed : free_;
    const auto [place, is_new] = places.try_emplace(hash, groups.size());
    if (is_new) groups.emplace_back();
    groups[place->second].push_back(id);
  }
  ir::Evaluator no_sizes({});
  measure(fixed, no_sizes, fixed_);
}

void TensorSizes::measure(std::span<const Group> groups, ir::Evaluator& sizes, Measured& measured) const {
  for (const Group& group : groups) {
    const ir::Tensor& tensor = graph_.tensors[group.front()];
    const int64_t bytes = tensor.bytes(sizes);
    measured.has_narrow_indices &= kernels::has_narrow_indices(tensor.storage, bytes);
    for (const ir::Dim& size : tensor.shape) measured.longest_axis = std::max(measured.longest_axis, sizes(size));
    for (const ir::TensorId id : group) measured.bytes[id] = bytes;
  }
}

TensorSizes::Measured TensorSizes::at(ir::Evaluator& sizes) const {
  Measured measured = fixed_;
  measure(free_, sizes, measured);
  return measured;
}

}  // namespace pumice::compiler
