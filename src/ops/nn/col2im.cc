// Col2Im, which adds overlapping blocks back into an image.
#include "ops/lowering/checks.h"
#include "ops/lowering/node_builder.h"
#include "ops/lowering/operator.h"
#include "ops/nn/sliding_window.h"

namespace pumice::ops {
namespace {

// Each output pixel sums the entries of the blocks that cover it. Scattering the blocks instead would need atomic adds.
Outputs lower_col2im(Call& op) {
  const Value& x = op.input(0);
  require_rank(x, 3, "the input");
  const Shape image = sizes_in(op, 1, "image_shape");
  const Shape block = sizes_in(op, 2, "block_shape");
  const Window window(op, image, block);
  const Dim channels = divide_evenly(op, x.shape[1], element_count(block), "the size of axis 1");
  op.unify(x.shape[2], element_count(window.output_shape()), "the numbers of blocks in the input and in the image");

  NodeBuilder node(op);
  const Index plane = node.keep(Shape{x.shape[0], channels});
  const Index pixel = node.keep(image);
  const auto [output, tap, is_hit] = window.cover(pixel, node.reduce(window.most_covers()));
  const Index source{plane[0], plane[1] * element_count(block) + flatten(tap, block),
                     flatten(output, window.output_shape())};
  const Expr element = branch(is_hit, x(source), 0);
  return node.store(x.type, join(plane, pixel),
                    node.sum(x.type == DataType::kBool ? cast(element, DataType::kInt32) : element));
}

}  // namespace

Operators col2im_operators() {
  return {
      {"Col2Im", 18, kAnyType, Signature(3, 1, "dilations pads strides"), lower_col2im},
  };
}

}  // namespace pumice::ops
