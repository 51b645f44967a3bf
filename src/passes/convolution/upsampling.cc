// A 3x3 convolution of an image that was doubled by repeating its pixels meets only 2x2 different ones in each window.
// So it is four 2x2 convolutions of the original, one for each parity of an output's row and column, whose weights are
// sums of the filter's. That is known as a sub-pixel convolution, and takes 4/9 of the multiplications.
#include <algorithm>

#include "ir/loops.h"
#include "ir/rewrite.h"
#include "passes/analysis.h"
#include "passes/convolution/convolution.h"
#include "passes/passes.h"

namespace pumice::passes {

using namespace ir;

namespace {

// With fewer outputs for each filter, reading the weights takes longer than multiplying, and there are more of them.
constexpr int64_t kLeastPixels = 256;

// Halves the loop `pixel`, adds one for its parity, and leaves `tap` two values. Does nothing unless
// the middle tap reads the same as the last for even pixels, and as the first for odd ones.
void merge_taps(Node& node, const Dim& pixel, const Dim& tap) {
  const auto pairs = exact_div(extent_of(pixel), 2);
  if (!pairs) return;
  Contract& contract = *node.as<Contract>();
  const Dim pair = Dim::variable(pixel.as_atom()->id, *pairs);
  const auto reads = [&](int parity, int at) { return Rewriter({pixel, tap}, {2 * pair + parity, at})(contract.lhs); };
  if (reads(0, 1) != reads(0, 2) || reads(1, 1) != reads(1, 0)) return;

  const Dim parity = fresh_variable(join(node.kept, node.reduced), 2);
  const Dim side = Dim::variable(tap.as_atom()->id, 2);  // The first tap or the last.
  const Expr middle = Rewriter({tap}, {1})(contract.rhs);
  Rewriter rewriter({pixel, tap}, {2 * pair + parity, 2 * side});
  node.rewrite(rewriter);
  contract.rhs = where(within(parity + side - 1, 1), contract.rhs + middle, contract.rhs);
  std::ranges::replace(node.reduced, tap, side);
  std::ranges::replace(node.kept, pixel, pair);
  node.kept.insert(node.kept.begin(), parity);
}

}  // namespace

void shrink_upsampled_filters(Graph& graph, const Uses& uses) {
  for (Node& node : graph.nodes) {
    const auto loops = Convolution::match(node);
    if (!loops || !may_regroup(graph, node, uses)) continue;
    const Contract& contract = *node.as<Contract>();
    // A float16 model's own weights are exact as halves, and their sums would not be.
    const bool has_own_halves = contract.half_operands && node.narrowings.empty();
    if (has_own_halves || !is_weight(graph, contract.rhs)) continue;
    if (proves_less(count_of(loops->images) * count_of(loops->pixel), kLeastPixels)) continue;
    for (const int axis : {0, 1}) merge_taps(node, loops->pixel[axis], loops->tap[axis]);
  }
}

}  // namespace pumice::passes
