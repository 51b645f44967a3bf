#include "ops/lowering/host_folder.h"

#include <algorithm>
#include <exception>

#include "ir/rewrite.h"

namespace pumice::ops {

using namespace ir;

namespace {

// Limits on the host's work. A tensor that needs more is computed by the device, and read back.
constexpr int kMaxDepth = 128;
constexpr int64_t kMaxLookups = 1 << 14;
constexpr int64_t kMaxInputElements = 256;
constexpr int64_t kMaxUnrolled = 64;

struct NeedsDevice : std::exception {};

}  // namespace

std::optional<std::vector<Expr>> HostFolder::elements(TensorId tensor, Inputs inputs) {
  // The shape is guarded even if folding fails, since it might succeed for another shape and give another program.
  Shape shape;
  for (const Dim& size : graph_.tensors[tensor].shape) symbols_.same(size, shape.emplace_back(symbols_.value_of(size)));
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

  // During lowering, nodes are sorted by the number of their output, so a binary search finds a tensor's producer.
  const auto node = std::ranges::lower_bound(graph_.nodes, tensor, {}, &ir::Node::output);
  if (node == graph_.nodes.end() || node->output != tensor || node->updated >= 0) throw NeedsDevice();
  ++depth_;
  const Expr formula = node->is_formula() ? node->value_at(index) : unrolled(*node, index);
  const Expr value = cast(without_loads(formula), graph_.tensors[tensor].type);  // Rounds as the device would.
  --depth_;
  return known_.emplace(load.hash(), value).first->second;
}

// Reads an input of the stage on the host, and makes a symbol of each of its elements. The program then serves only
// runs in which that input has the same shape, which needs no guard. A decision not to read the input does need one.
Expr HostFolder::input_element(TensorId tensor, const Index& index) {
  const Tensor& input = graph_.tensors[tensor];
  const bool is_read = input_elements_.contains(tensor);
  if (bit_size(input.type) < 8 || (!is_read && inputs_ != Inputs::kMayRead)) throw NeedsDevice();
  if (!std::ranges::all_of(index, [](const Dim& at) { return at.constant().has_value(); })) throw NeedsDevice();
  const Dim size = element_count(input.shape);
  const Dim position = flatten(index, input.shape);
  const Expr is_small = is_read || tensor == wanted_ ? truth(true) : below(size, kMaxInputElements + 1);
  if (!symbols_.holds(is_small & within(position, size))) throw NeedsDevice();

  if (!is_read) {
    const int64_t count = symbols_.value_of(size);
    const std::vector<std::byte> bytes = read_input_(tensor);
    std::vector<Expr>& values = input_elements_[tensor];
    for (int64_t i = 0; i < count; ++i) {
      values.push_back(symbols_.add_element(Scalar::read(input.type, &bytes[i * byte_size(input.type)])));
    }
    inputs_read_.push_back(tensor);
  }
  return input_elements_[tensor][symbols_.value_of(position)];
}

// Unrolls a short reduction, such as the ReduceProd of a shape, into one expression.
Expr HostFolder::unrolled(const ir::Node& node, const Index& index) {
  const auto* reduce = node.as<Reduce>();
  const auto count = element_count(extents_of(node.reduced)).constant();
  if (!reduce || reduce->spreads || reduce->reductions.size() != 1 || !count || *count > kMaxUnrolled ||
      !node.stores_at_variables()) {
    throw NeedsDevice();
  }
  const Op combine = reduce->reductions[0].combine;
  const Expr& term = reduce->reductions[0].term;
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
