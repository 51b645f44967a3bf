// Pooling: reductions over a sliding window or a whole plane, and MaxUnpool.
#include <algorithm>
#include <cfloat>

#include "ops/lowering/checks.h"
#include "ops/lowering/node_builder.h"
#include "ops/lowering/operator.h"
#include "ops/lowering/scalar_functions.h"
#include "ops/nn/sliding_window.h"
#include "ops/tensor/scatter.h"

namespace pumice::ops {
namespace {

Shape kernel_of(Call& op) {
  op.require(op.input(0).rank() >= 3, "the input must have rank 3 or more");
  const auto kernel = op.get<std::vector<int64_t>>("kernel_shape");
  return {kernel.begin(), kernel.end()};
}

// The loops of a pooling node: kept ones over the batch and channel (`plane`) and the output `pixel`, and reduced ones
// over the window (`tap`). `source` is the input pixel under a tap.
struct Pool {
  explicit Pool(Call& op)
      : x(op.input(0)),
        kernel(kernel_of(op)),
        window(op, slice(x.shape, 2), kernel, Window::Overhang::kCutShort),
        node(op),
        plane(node.keep(slice(x.shape, 0, 2))),
        pixel(node.keep(window.output_shape())),
        tap(node.reduce(kernel)),
        source(window.source(pixel, tap)) {}

  Expr element(const Expr& padding) const {
    return branch(window.is_in_input(source), x(join(plane, source)), padding);
  }
  Value store(DataType type, const Expr& value) { return node.store(type, join(plane, pixel), value); }

  const Value& x;
  Shape kernel;
  Window window;
  NodeBuilder node;
  Index plane, pixel, tap, source;
};

// With dilation, all taps of a window may fall in the padding. ONNX Runtime's CPU provider then gives the lowest finite
// number, and not -infinity.
Expr or_lowest_finite(const Call& op, Pool& pool, const Expr& largest) {
  const Expr is_input = pool.window.is_in_input(pool.source);
  const auto dilations = list_attribute(op, "dilations", pool.kernel.size(), 1);
  if (is_input.is_constant(1) || std::ranges::max(dilations) == 1) return largest;
  const Expr inputs = pool.node.sum(cast(is_input, DataType::kInt32));
  return where(less(0, inputs), largest, largest.type() == DataType::kFloat64 ? -DBL_MAX : -FLT_MAX);
}

Outputs lower_max_pool(Call& op) {
  Pool pool(op);
  const Value& x = pool.x;
  const Expr element = pool.element(lowest(x.type));
  const Expr largest = pool.node.combine(Op::kMax, element);
  std::vector<Value> outputs{pool.store(x.type, is_float(x.type) ? or_lowest_finite(op, pool, largest) : largest)};
  if (!op.wants_output(1)) return outputs;

  Expr wins = equal(element, largest);
  if (is_float(x.type)) wins = wins | is_nan(element);
  const Expr first_tap = pool.node.combine(
      Op::kMin, where(wins & pool.window.is_in_input(pool.source), Expr::size(flatten(pool.tap, pool.kernel)),
                      Expr::size(element_count(pool.kernel) - 1)));
  Index winner = pool.window.source(pool.pixel, unflatten(Dim::of(first_tap), pool.kernel));
  const Expr has_winner = pool.window.is_in_input(winner);
  Shape sizes = slice(x.shape, 2);
  if (op.flag("storage_order")) {
    std::ranges::reverse(winner);
    std::ranges::reverse(sizes);
  }
  const Dim position = flatten(join(pool.plane, winner), join(slice(x.shape, 0, 2), sizes));
  outputs.push_back(pool.store(DataType::kInt64, where(has_winner, Expr::size(position), -1)));
  return outputs;
}

// Whether a tap counts in the divisor of an average. With ceil_mode a window may overhang even the padding, and whether
// those taps count differs between the kernels of ONNX Runtime's CPU provider. count_include_overhang is no ONNX
// attribute: QLinearAveragePool's lowering sets it.
Expr is_counted(const Call& op, const Pool& pool) {
  if (!op.flag("count_include_pad")) return pool.window.is_in_input(pool.source);
  const bool counts_all = op.flag("count_include_overhang", op.version() < 19 && !op.flag("ceil_mode"));
  return counts_all ? ir::truth(true) : pool.window.is_in_padded_input(pool.source);
}

Outputs lower_average_pool(Call& op) {
  Pool pool(op);
  const Expr total = pool.node.sum(pool.element(0));
  const Expr counted = is_counted(op, pool);
  const Expr count =
      counted.is_constant(1) ? pool.node.count(total.type()) : maximum(pool.node.sum(cast(counted, total.type())), 1);
  return pool.store(pool.x.type, total / count);
}

Expr lp_norm(const Call& op, NodeBuilder& node, const Expr& x) {
  const auto p = static_cast<double>(count_attribute(op, "p", 2));
  const Expr sum = node.sum(ir::apply(Op::kPow, {magnitude(x), p}));
  return p == 2 ? sqrt(sum) : ir::apply(Op::kPow, {sum, 1 / p});
}

Outputs lower_lp_pool(Call& op) {
  Pool pool(op);
  return pool.store(pool.x.type, lp_norm(op, pool.node, pool.element(0)));
}

// Pools each whole plane. `reduction` adds its reductions of the element `x` to the node, and returns what to store.
Lowering global_pool(Expr (*reduction)(const Call& op, NodeBuilder& node, const Expr& x)) {
  return [=](Call& op) {
    const Value& x = op.input(0);
    op.require(x.rank() >= 2, "the input must have rank 2 or more");
    NodeBuilder node(op);
    const Index plane = node.keep(slice(x.shape, 0, 2));
    const Index pixel = node.reduce(slice(x.shape, 2));
    return node.store(x.type, join(plane, Index(pixel.size())), reduction(op, node, x(join(plane, pixel))));
  };
}

// The average of an empty plane is 0, as it is for ReduceMean.
Expr average(const Call& /*op*/, NodeBuilder& node, const Expr& x) {
  return node.sum(x) / maximum(node.count(x.type()), 1);
}
Expr largest_of(const Call& /*op*/, NodeBuilder& node, const Expr& x) { return node.combine(Op::kMax, x); }

Shape unpooled_shape(Call& op) {
  Shape shape = op.input(0).shape;
  op.require(shape.size() >= 3, "the input must have rank 3 or more");
  if (op.has_input(2)) {
    const Shape given = op.host_sizes(2);
    op.require(given.size() == shape.size(), "output_shape has {} entries for rank {}", given.size(), shape.size());
    return given;
  }
  const size_t rank = shape.size() - 2;
  const auto kernel = list_attribute(op, "kernel_shape", rank, 1);
  const auto strides = list_attribute(op, "strides", rank, 1);
  const auto pads = list_attribute(op, "pads", 2 * rank, 0);
  for (size_t i = 0; i < rank; ++i)
    shape[i + 2] = (shape[i + 2] - 1) * strides[i] + kernel[i] - pads[i] - pads[rank + i];
  return shape;
}

Outputs lower_max_unpool(Call& op) {
  const Value& x = op.input(0);
  const Value& indices = op.input(1);
  require_shape(op, indices, x.shape, "the indices");
  const Shape shape = unpooled_shape(op);
  for (const Dim& size : shape) op.require(op.at_most(0, size), "size {} is negative", op.value_of(size));
  const Value zeros = op.map(x.type, shape, [](const Index&) { return Expr(0); });
  const auto slot = [&](const Dim& n) {
    return checked_position(op, indices(unflatten(n, x.shape)), element_count(zeros.shape), "the indices");
  };
  const auto value = [&](const Dim& n, const Index&) { return x(unflatten(n, x.shape)); };
  return scattered(op, zeros, {element_count(x.shape), zeros.rank(), slot, value});
}

}  // namespace

Operators pooling_operators() {
  return {
      {"AveragePool", 7, kFloats,
       Signature(1, 1, "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"), lower_average_pool},
      {"GlobalAveragePool", 1, kFloats, Signature(1, 1), global_pool(average)},
      {"GlobalLpPool", 2, kFloats, Signature(1, 1, "p"), global_pool(lp_norm)},
      {"GlobalMaxPool", 1, kFloats, Signature(1, 1), global_pool(largest_of)},
      {"LpPool", 2, kFloats, Signature(1, 1, "auto_pad ceil_mode dilations kernel_shape p pads strides"),
       lower_lp_pool},
      {"MaxPool", 1, kNumbers, Signature(1, 2, "auto_pad ceil_mode dilations kernel_shape pads storage_order strides"),
       lower_max_pool},
      {"MaxUnpool", 9, kFloats, Signature(3, 1, "kernel_shape pads strides"), lower_max_unpool},
  };
}

}  // namespace pumice::ops
