// Pooling: a reduction over a sliding window.
#include <algorithm>
#include <cfloat>

#include "ops/checks.h"
#include "ops/functions.h"
#include "ops/node_builder.h"
#include "ops/registry.h"
#include "ops/window.h"

namespace pumice::ops {
namespace {

Shape kernel_of(Call& op) {
  op.require(op.input(0).rank() >= 3, "the input must have rank 3 or more");
  const auto kernel = op.get<std::vector<int64_t>>("kernel_shape");
  return {kernel.begin(), kernel.end()};
}

// The loops of a pooling node.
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

// Dilated taps may all fall in the padding. The CPU provider then gives the lowest finite number.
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

// Whether a tap counts towards an average. The CPU provider's kernels differ on those beyond the padding.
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

Outputs lower_global_lp_pool(Call& op) {
  const Value& x = op.input(0);
  op.require(x.rank() >= 2, "the input must have rank 2 or more");
  NodeBuilder node(op);
  const Index plane = node.keep(slice(x.shape, 0, 2));
  const Index pixel = node.reduce(slice(x.shape, 2));
  return node.store(x.type, join(plane, Index(pixel.size())), lp_norm(op, node, x(join(plane, pixel))));
}

}  // namespace

Operators pooling_operators() {
  return {
      {"AveragePool", 7, kFloats, lower_average_pool},
      {"GlobalLpPool", 2, kFloats, lower_global_lp_pool},
      {"LpPool", 2, kFloats, lower_lp_pool},
      {"MaxPool", 1, kNumbers, lower_max_pool},
  };
}

}  // namespace pumice::ops
