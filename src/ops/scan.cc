#include "ops/scan.h"

#include <bit>

#include "ops/node_builder.h"
#include "ops/registry.h"

namespace pumice::ops {
namespace {

// A workgroup walks a row, so longer ones are cut into blocks.
constexpr int64_t kLongestRow = 16384;
constexpr int64_t kBlock = 2048;

Index with(Index index, int axis, const Dim& value) {
  index[axis] = value;
  return index;
}

Lowering cumulative(Op combine) {
  return [=](Call& op) {
    const Value& x = op.input(0);
    const int axis = op.axis(op.pin(op.host_size(1)), x.rank());
    const auto at_step = [&](const Index& i, const Dim& step) {
      return with(i, axis, op.flag("reverse") ? x.shape[axis] - 1 - step : step);
    };
    const Value totals = running(op, combine, evaluated_as(x.type), x.shape, axis, [&](const Index& i) {
      const Dim step = i[axis] - (op.flag("exclusive") ? 1 : 0);
      return branch(below(step, 0), identity_of(combine, evaluated_as(x.type)), x(at_step(i, step)));
    });
    return op.map(x.type, x.shape, [&](const Index& i) { return totals(at_step(i, i[axis])); });
  };
}

}  // namespace

Value running(Call& op, Op combine, DataType type, const Shape& shape, int axis, const Formula& element) {
  NodeBuilder node(op);
  if (op.at_most(shape[axis], kLongestRow)) {
    const Index i = node.loop_over(shape, {axis});
    return node.store(type, i, node.running(combine, element(i)));
  }

  const Shape in_blocks = with(shape, axis, ceil_div(shape[axis], kBlock));
  const Expr identity = identity_of(combine, type);
  const Index block = node.keep(in_blocks);
  const Index at = with(block, axis, block[axis] * kBlock + node.reduce(kBlock));
  const Value inner = node.store(type, with(shape, axis, in_blocks[axis] * kBlock), at,
                                 node.running(combine, branch(below(at[axis], shape[axis]), element(at), identity)));
  const Value before = running(op, combine, type, in_blocks, axis, [&](const Index& i) {
    return branch(below(i[axis], 1), identity, inner(with(i, axis, i[axis] * kBlock - 1)));
  });
  return op.map(type, shape, [&](const Index& i) {
    return ir::apply(combine, {before(with(i, axis, floor_div(i[axis], kBlock))), inner(i)});
  });
}

Expr count_leading(Call& op, const Dim& length, const Dim& most, const std::function<Expr(const Dim&)>& test) {
  op.require(op.at_most(most, 1 << 30), "{} elements are above the limit of 2^30", op.value_of(most));
  // The search is spelled out, so a free length gets one of three depths.
  const int64_t bound = most.constant()             ? most.offset()
                        : op.at_most(most, 1 << 14) ? 1 << 14
                        : op.at_most(most, 1 << 22) ? 1 << 22
                                                    : 1 << 30;
  Expr count = cast(0, DataType::kInt32);
  for (auto stride = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bound))); stride > 0; stride /= 2) {
    const Dim last = Dim::of(count) + stride - 1;
    count =
        where(branch(below(last, length), test(last), ir::truth(false)), count + static_cast<double>(stride), count);
  }
  return count;
}

Operators scan_operators() {
  return {
      {"CumProd", 26, kNumbers, cumulative(Op::kMul)},
      {"CumSum", 11, kNumbers, cumulative(Op::kAdd)},
  };
}

}  // namespace pumice::ops
