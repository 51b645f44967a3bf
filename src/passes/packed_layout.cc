#include "passes/packed_layout.h"

#include "base/numbers.h"
#include "ir/rewrite.h"
#include "passes/edits.h"

namespace pumice::passes {

using namespace ir;
using enum Digit::Of;

Expr pack(Graph& graph, const Node& product, const std::vector<Digit>& digits, const Expr& value, DataType storage,
          int64_t depth_multiple) {
  const Index loops{product.kept[0], product.kept[2], product.reduced[0]};
  const Shape sizes = extents_of(loops);
  const Shape padded{sizes[0], sizes[kColumn], round_up(sizes[kDepth].offset(), depth_multiple)};
  Shape shape{sizes[0]};
  Index in_packed{loops[0]};
  Index source{variables_over(shape)[0], 0, 0};
  for (const auto& [axis, place, radix] : digits) {
    const Dim digit = floor_div(loops[axis], place);
    in_packed.push_back(radix == 0 ? digit : mod(digit, radix));
    shape.push_back(radix == 0 ? ceil_div(padded[axis], place) : radix);
    source[axis] = source[axis] + variables_over(shape).back() * place;
  }
  const Expr inside = below(source[kColumn], sizes[kColumn]) & below(source[kDepth], sizes[kDepth]);
  const Expr element = branch(inside, Rewriter(loops, source)(value), 0);
  return graph.load(add_folded(graph, product, shape, element, storage), in_packed);
}

}  // namespace pumice::passes
