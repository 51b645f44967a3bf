// Transpose, and the two operators that exchange pixels with channels: DepthToSpace (pixel shuffle) and SpaceToDepth.
#include <algorithm>

#include "ops/lowering/checks.h"
#include "ops/lowering/operator.h"

namespace pumice::ops {
namespace {

Value transposed(Call& op, const Value& x, const std::vector<int>& order) {
  return op.map(x.type, select(x.shape, order), [&](const Index& i) {
    Index source(i.size());
    for (size_t axis = 0; axis < i.size(); ++axis) source[order[axis]] = i[axis];
    return x(source);
  });
}

Outputs lower_transpose(Call& op) {
  const Value& x = op.input(0);
  std::vector<int> order = ir::iota(x.rank());
  std::ranges::reverse(order);
  if (const auto perm = op.find<std::vector<int64_t>>("perm")) order = op.axes(*perm, x.rank());
  op.require(std::ssize(order) == x.rank(), "perm has {} entries for rank {}", order.size(), x.rank());
  return transposed(op, x, order);
}

int64_t block_size(const Call& op) {
  require_rank(op.input(0), 4, "the input");
  return count_attribute(op, "blocksize");
}

bool has_depth_last(const Call& op) {
  const std::string mode = op.text("mode", "DCR");
  op.require(mode == "DCR" || mode == "CRD", "mode is '{}', not 'DCR' or 'CRD'", mode);
  return mode == "DCR";
}

Outputs lower_depth_to_space(Call& op) {
  const Value& x = op.input(0);
  const int64_t block = block_size(op);
  const bool depth_last = has_depth_last(op);
  const Dim channels = divide_evenly(op, x.shape[1], block * block, "the number of channels");
  return op.map(x.type, {x.shape[0], channels, x.shape[2] * block, x.shape[3] * block}, [&](const Index& i) {
    const Dim in_block = mod(i[2], block) * block + mod(i[3], block);
    const Dim channel = depth_last ? in_block * channels + i[1] : i[1] * block * block + in_block;
    return x({i[0], channel, floor_div(i[2], block), floor_div(i[3], block)});
  });
}

Outputs lower_space_to_depth(Call& op) {
  const Value& x = op.input(0);
  const int64_t block = block_size(op);
  const Shape shape{x.shape[0], x.shape[1] * block * block, divide_evenly(op, x.shape[2], block, "the height"),
                    divide_evenly(op, x.shape[3], block, "the width")};
  return op.map(x.type, shape, [&](const Index& i) {
    const Index at = has_depth_last(op) ? unflatten(i[1], {block, block, x.shape[1]})
                                        : select(unflatten(i[1], {x.shape[1], block, block}), std::vector{1, 2, 0});
    return x({i[0], at[2], i[2] * block + at[0], i[3] * block + at[1]});
  });
}

}  // namespace

Operators transpose_operators() {
  return {
      {"DepthToSpace", 1, kAnyType, Signature(1, 1, "blocksize mode"), lower_depth_to_space},
      {"SpaceToDepth", 1, kAnyType, Signature(1, 1, "blocksize mode"), lower_space_to_depth},
      {"Transpose", 1, kAnyType, Signature(1, 1, "perm"), lower_transpose},
  };
}

}  // namespace pumice::ops
