// The inverses of the blocks on the diagonal are joined in pairs, until one is left:
//
//   | A  0 |^-1   |  A^-1          0    |
//   | C  B |    = | -B^-1 C A^-1   B^-1 |
//
// Summing the Neumann series by repeated squaring takes as many steps, but its terms can be 10^18 times their sum.
#include "ops/algorithms/triangular_inverse.h"

#include "ops/lowering/node_builder.h"

namespace pumice::ops {

Value unit_lower_inverse(Call& op, const Value& x) {
  const int64_t size = x.shape.back().constant().value();
  const Shape matrices = slice(x.shape, 0, x.rank() - 2);
  Value inverse = op.state(x.type, x.shape,
                           [](const Index& i) { return equal(Expr::size(i[i.size() - 2]), Expr::size(i.back())); });
  for (int64_t half = 1; half < size; half *= 2) {
    const Shape corners = join(matrices, {size / (2 * half), half, half});
    // Where row `m` and column `n` of a pair's block lie in the matrix. `i` is an index of the corners.
    const auto in_pair = [&](const Index& i, const Dim& m, const Dim& n) {
      const Dim first = i[matrices.size()] * (2 * half);
      return join(slice(i, 0, matrices.size()), {first + m, first + n});
    };
    const size_t row = corners.size() - 2;

    NodeBuilder right(op);
    Index i = right.keep(corners);
    Dim k = right.reduce(half);
    const Value partial =
        right.store(x.type, i, right.sum(x(in_pair(i, half + i[row], k)) * inverse(in_pair(i, k, i.back()))));

    NodeBuilder left(op);
    i = left.keep(corners);
    k = left.reduce(half);
    const Expr term = inverse(in_pair(i, half + i[row], half + k)) * partial(join(slice(i, 0, row), {k, i.back()}));
    inverse = left.update(inverse, in_pair(i, half + i[row], i.back()), -left.sum(term));
  }
  return inverse;
}

}  // namespace pumice::ops
