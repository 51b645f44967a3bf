// Det, by Gaussian elimination with partial pivoting. Each iteration of a loop on the device eliminates one column, in
// all the matrices of the batch at once.
#include "ops/lowering/node_builder.h"
#include "ops/lowering/operator.h"
#include "ops/lowering/scalar_functions.h"

namespace pumice::ops {
namespace {

Outputs lower_det(Call& op) {
  const Value& x = op.input(0);
  op.require(x.rank() >= 2, "the input must have rank 2 or more");
  const Dim size = op.unify(x.shape[x.rank() - 2], x.shape.back(), "the rows and the columns");
  const Shape batch = slice(x.shape, 0, x.rank() - 2);
  const DataType real = evaluated_as(x.type);

  // Double buffering: iteration k reads matrices[k % 2], and writes the other half.
  const Value matrices = op.state(real, join({2}, x.shape), [&](const Index& i) { return x(slice(i, 1)); });
  Value product = op.state(real, batch, [](const Index&) { return Expr(1); });
  op.repeat(size, [&](const Dim& k) {
    const auto at = [&](const Index& b, const Dim& row, const Dim& column) {
      return matrices(join(join({mod(k, 2)}, b), {row, column}));
    };

    // The pivot is the largest magnitude in column k, from row k down.
    NodeBuilder search(op);
    const Index b = search.keep(batch);
    const Dim row = search.reduce(size);
    const Expr weight = where(below(row, k), -1, magnitude(at(b, row, k)));
    const Expr wins = equal(weight, search.combine(Op::kMax, weight)) | is_nan(weight);
    const Value pivots =
        search.store(DataType::kInt64, b, search.combine(Op::kMin, where(wins, Expr::size(row), Expr::size(size - 1))));

    // The determinant is the product of the pivots. Each exchange of rows changes its sign.
    NodeBuilder multiply(op);
    const Index m = multiply.keep(batch);
    const Expr pivot = at(m, Dim::of(pivots(m)), k);
    product = multiply.update(product, m, product(m) * where(equal(pivots(m), Expr::size(k)), pivot, -pivot));

    // Row k is exchanged with the pivot's row as it is read. Only the submatrix below and to the right of (k, k) is
    // written, since nothing else is read again.
    NodeBuilder eliminate(op);
    const Index e = eliminate.keep(batch);
    const Dim i = eliminate.keep(size);
    const Dim j = eliminate.keep(size);
    const Dim top = Dim::of(pivots(e));
    const Dim source = Dim::of(where(equal(Expr::size(i), pivots(e)), Expr::size(k), Expr::size(i)));
    const Expr factor = where(equal(at(e, top, k), 0), 0, at(e, source, k) / at(e, top, k));
    eliminate.only_if(below(k, i) & below(k, j));
    eliminate.update(matrices, join(join({1 - mod(k, 2)}, e), {i, j}), at(e, source, j) - factor * at(e, top, j));
  });
  return op.map(x.type, batch, product);
}

}  // namespace

Operators det_operators() {
  return {
      {"Det", 11, kFloats, Signature(1, 1), lower_det},
  };
}

}  // namespace pumice::ops
