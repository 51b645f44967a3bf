// Shape and Size. Their results are formulas of sizes alone, so the host can evaluate them.
#include <algorithm>

#include "ops/lowering/operator.h"
#include "ops/lowering/scalar_functions.h"

namespace pumice::ops {
namespace {

Outputs lower_shape(Call& op) {
  const Value& x = op.input(0);
  const auto bound = [&](const char* attribute, int64_t fallback) {
    const int64_t axis = op.integer(attribute, fallback);
    return std::clamp<int64_t>(axis < 0 ? axis + x.rank() : axis, 0, x.rank());
  };
  const int64_t start = bound("start", 0);
  const Shape sizes = slice(x.shape, start, std::max(start, bound("end", x.rank())));
  return op.map(DataType::kInt64, {std::ssize(sizes)}, [&](const Index& i) { return pick(sizes, i[0]); });
}

Outputs lower_size(Call& op) {
  return op.map(DataType::kInt64, {}, [&](const Index&) { return Expr::size(element_count(op.input(0).shape)); });
}

}  // namespace

Operators shape_operators() {
  return {
      {"Shape", 1, kAnyType, Signature(1, 1, "end start"), lower_shape},
      {"Size", 1, kAnyType, Signature(1, 1), lower_size},
  };
}

}  // namespace pumice::ops
