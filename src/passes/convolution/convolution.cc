#include "passes/convolution/convolution.h"

#include <algorithm>
#include <ranges>

#include "ir/loops.h"
#include "ir/rewrite.h"
#include "passes/quantized/dequantization.h"

namespace pumice::passes {

using namespace ir;

std::optional<Convolution> Convolution::match(const Node& node) {
  const auto* contract = node.as<Contract>();
  if (!contract || contract->lhs.type() != DataType::kFloat32) return std::nullopt;
  const Expr& lhs = contract->lhs;

  Convolution found{.channels = without_constants(node.reduced)};
  for (const Dim& loop : without_constants(node.kept))
    (!contract->rhs.depends_on(loop) ? found.images
     : lhs.depends_on(loop)          ? found.groups
                                     : found.filters)
        .push_back(loop);

  for (const Dim& pixel : std::views::reverse(Index(found.images))) {
    const auto tap = std::ranges::find_if(found.channels, [&](const Dim& loop) {
      return extent_of(loop) == kTaps && lhs.depends_on(loop) && Rewriter({pixel, loop}, {pixel + loop, 0})(lhs) == lhs;
    });
    if (tap == found.channels.end() || found.pixel.size() == 2) continue;
    found.pixel.insert(found.pixel.begin(), pixel);
    found.tap.insert(found.tap.begin(), *tap);
    std::erase(found.images, pixel);
    found.channels.erase(tap);
  }
  const Dim weights = count_of(found.groups) * count_of(found.filters) * count_of(found.channels);
  return found.pixel.size() == 2 && weights.constant().value_or(0) > 0 ? std::optional(found) : std::nullopt;
}

bool may_regroup(const Graph& graph, const Node& node, const Uses& uses) {
  const Tensor& output = graph.tensors[node.output];
  if (node.loop >= 0 || node.updated >= 0 || output.in_place || output.is_known()) return false;
  if (is_quantized_weight(graph, node.as<Contract>()->rhs)) return false;
  const Use use = uses.of_tensor.at(node.output);
  return !use.compared && !use.whole && !use.unseen && !is_discontinuous(node);
}

Dim count_of(const Index& loops) { return element_count(extents_of(loops)); }

}  // namespace pumice::passes
