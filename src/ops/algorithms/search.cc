#include "ops/algorithms/search.h"

#include <bit>

namespace pumice::ops {

Expr partition_point(Call& op, const Dim& length, const Dim& most, const std::function<Expr(const Dim&)>& test) {
  op.require(op.at_most(most, 1 << 30), "{} elements are above the limit of 2^30", op.value_of(most));
  // The search is unrolled, so its depth must be a constant. Rounding a free length up to one of three bounds limits
  // the number of programs.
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

}  // namespace pumice::ops
