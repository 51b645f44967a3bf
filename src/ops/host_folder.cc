#include "ops/host_folder.h"

#include <algorithm>
#include <exception>

#include "ir/rewrite.h"

namespace pumice::ops {

using namespace ir;

namespace {

// Past these limits the device computes the tensor, and it is read back.
constexpr int kMaxDepth = 128;
constexpr int64_t kMaxLookups = 1 << 14;
constexpr int64_t kMaxInputElements = 256;
constexpr int64_t kMaxUnrolled = 64;

struct NeedsDevice : std::exception {};

}  // namespace

std::optional<std::vector<Expr>> HostFolder::elements(TensorId tensor, Inputs inputs) {
  Shape shape;
  for (const Dim& size : graph_.tensors[tensor].shape) shape.emplace_back(symbols_.value_of(size));
  const int64_t count = element_count(shape).offset();
  inputs_ = inputs;
  wanted_ = tensor;
  depth_ = 0;
  budget_ = kMaxLookups + count;
  try {
    std::vector<Expr> values;
    values.reserve(count);
    for (int64_t position = 0; position < count; ++position)
      values.push_back(element(tensor, unflatten(position, shape)));
    for (size_t axis = 0; axis < shape.size(); ++axis) symbols_.same(graph_.tensors[tensor].shape[axis], shape[axis]);
    return values;
  } catch (const NeedsDevice&) {
    return std::nullopt;
  }
}

Expr HostFolder::element(TensorId tensor, const Index& index) {
  Expr load = graph_.load(tensor, index);
  if (load.constant()) return load;
  if (const auto known = known_.find(load.hash()); known != known_.end()) return known->second;
  if (--budget_ < 0 || depth_ == kMaxDepth) throw NeedsDevice();
  if (graph_.tensors[tensor].role == Role::kInput) return input_element(tensor, index);

  // Tensors are numbered in the order that their nodes were added.
  const auto node = std::ranges::lower_bound(graph_.nodes, tensor, {}, &Node::output);
  if (node == graph_.nodes.end() || node->output != tensor || node->updated >= 0) throw NeedsDevice();
  ++depth_;
  const Expr formula = node->is_formula() ? node->value_at(index) : unrolled(*node, index);
  const Expr value = cast(without_loads(formula), graph_.tensors[tensor].type);  // Rounded, as a store would.
  --depth_;
  return known_.emplace(load.hash(), value).first->second;
}

Expr HostFolder::input_element(TensorId tensor, const Index& index) {
  const Tensor& input = graph_.tensors[tensor];
  Shape shape;
  for (const Dim& size : input.shape) shape.emplace_back(symbols_.value_of(size));
  const int64_t count = element_count(shape).offset();
  const auto position = flatten(index, shape).constant();
  if (!position || *position < 0 || *position >= count || bit_size(input.type) < 8) throw NeedsDevice();

  if (!input_elements_.contains(tensor)) {
    if (inputs_ != Inputs::kMayRead || (count > kMaxInputElements && tensor != wanted_)) throw NeedsDevice();
    const std::vector<std::byte> bytes = read_input_(tensor);
    std::vector<Expr>& values = input_elements_[tensor];
    for (int64_t i = 0; i < count; ++i) {
      values.push_back(symbols_.add_element(Scalar::read(input.type, &bytes[i * byte_size(input.type)])));
    }
    inputs_read_.push_back(tensor);
  }
  return input_elements_[tensor][*position];
}

// A short reduction, such as the ReduceProd of a shape, as one expression.
Expr HostFolder::unrolled(const Node& node, const Index& index) {
  const auto* reduce = node.as<Reduce>();
  const auto count = element_count(extents_of(node.reduced)).constant();
  if (!reduce || reduce->spreads || reduce->steps.size() != 1 || !count || *count > kMaxUnrolled ||
      !node.stores_at_variables()) {
    throw NeedsDevice();
  }
  const Op combine = reduce->steps[0].combine;
  const Expr& term = reduce->steps[0].term;
  Expr total = identity_of(combine, term.type());
  for (int64_t i = 0; i < *count; ++i) {
    total = apply(combine, {total, Rewriter(node.position, index).bind_flat(node.reduced, i)(term)});
  }
  return replace(Rewriter(node.position, index)(node.value), Expr::result(0, term.type()), total);
}

Expr HostFolder::without_loads(const Expr& expr) {
  return Rewriter([&](const Expr& part) {
    return part.op() == Op::kLoad ? std::optional(element(part.id(), part.dims())) : std::nullopt;
  })(expr);
}

}  // namespace pumice::ops
