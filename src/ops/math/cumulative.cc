// CumSum and CumProd, as prefix scans.
#include "ops/lowering/node_builder.h"
#include "ops/lowering/operator.h"

namespace pumice::ops {
namespace {

Index with(Index index, int axis, const Dim& value) {
  index[axis] = value;
  return index;
}

Lowering cumulative(Op combine) {
  return [=](Call& op) {
    const Value& x = op.input(0);
    const int axis = op.axis(op.pin(op.host_size(1)), x.rank());
    const auto in_scan_order = [&](const Index& i, const Dim& position) {
      return with(i, axis, op.flag("reverse") ? x.shape[axis] - 1 - position : position);
    };
    const Value scanned = prefix_scan(op, combine, evaluated_as(x.type), x.shape, axis, [&](const Index& i) {
      const Dim position = i[axis] - (op.flag("exclusive") ? 1 : 0);
      return branch(below(position, 0), identity_of(combine, evaluated_as(x.type)), x(in_scan_order(i, position)));
    });
    return op.map(x.type, x.shape, [&](const Index& i) { return scanned(in_scan_order(i, i[axis])); });
  };
}

}  // namespace

Operators cumulative_operators() {
  return {
      {"CumProd", 26, kNumbers, Signature(2, 1, "exclusive reverse"), cumulative(Op::kMul)},
      {"CumSum", 11, kNumbers, Signature(2, 1, "exclusive reverse"), cumulative(Op::kAdd)},
  };
}

}  // namespace pumice::ops
