#include "passes/weights/packed_layout.h"

#include "base/numbers.h"
#include "ir/loops.h"
#include "ir/rewrite.h"
#include "passes/edits.h"

namespace pumice::passes {

using namespace ir;
using enum kernels::gemm::Digit::Of;

Expr pack(Graph& graph, const Node& gemm, const kernels::gemm::PackedLayout& layout, const Expr& value,
          DataType storage, int64_t k_multiple) {
  const GemmLoops loops = GemmLoops::of(gemm);
  const GemmLoops sizes = loops.extents();
  const Index coordinates{loops.n, loops.k};  // These three are indexed by Digit::Of.
  const Shape padded{sizes.n, round_up(sizes.k.offset(), k_multiple)};
  Index source{0, 0};

  Shape shape{sizes.batch};
  Index in_packed{loops.batch};
  for (const auto& [of, place, radix] : layout) {
    const Dim digit = floor_div(coordinates[of], place);
    in_packed.push_back(radix == 0 ? digit : mod(digit, radix));
    shape.push_back(radix == 0 ? ceil_div(padded[of], place) : radix);
    source[of] = source[of] + variables_over(shape).back() * place;
  }
  const Expr inside = below(source[kN], sizes.n) & below(source[kK], sizes.k);
  const Expr element = Rewriter(loops.of_rhs(), join({variables_over(shape).front()}, source))(value);
  return graph.load(add_folded(graph, gemm, shape, branch(inside, element, 0), storage), in_packed);
}

}  // namespace pumice::passes
