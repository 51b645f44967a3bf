// Trilu, which keeps the upper or the lower triangle of each matrix.
#include "ops/lowering/operator.h"

namespace pumice::ops {
namespace {

Outputs lower_trilu(Call& op) {
  const Value& x = op.input(0);
  op.require(x.rank() >= 2, "the input must have rank 2 or more");
  const Expr k = op.has_input(1) ? op.host_scalar(1) : Expr::size(0);
  const bool upper = op.flag("upper", true);
  return op.map(x.type, x.shape, [&](const Index& i) {
    const Expr diagonal = Expr::size(i.back() - i[i.size() - 2]);  // Counted upwards from the main one.
    return where(upper ? less_equal(k, diagonal) : less_equal(diagonal, k), x(i), 0);
  });
}

}  // namespace

Operators trilu_operators() {
  return {
      {"Trilu", 14, kAnyType, Signature(2, 1, "upper"), lower_trilu},
  };
}

}  // namespace pumice::ops
