// Epilogue fusion. A formula that reads each result of a GEMM or a reduction once is computed where that result is,
// before it is stored.
#include <algorithm>

#include "passes/analysis.h"
#include "passes/edits.h"
#include "passes/passes.h"

namespace pumice::passes {

using namespace ir;

bool fuse_epilogues(Graph& graph) {
  const std::vector<int> producers = graph.producers();
  const std::vector<std::vector<int>> consumers = graph.consumers();
  std::vector<int> depths(graph.tensors.size());
  bool changed = false;
  for (Node& reader : graph.nodes) {
    // The deepest producer gets the epilogue. Where a residual block adds two convolutions, the shortcut's can then run
    // early, beside the main path.
    std::vector<TensorId> inputs = reader.inputs();
    std::ranges::stable_sort(inputs, std::greater(), [&](TensorId input) { return depths[input]; });
    depths[reader.output] = inputs.empty() ? 0 : depths[inputs[0]] + 1;

    for (const TensorId input : inputs) {
      if (!reader.is_formula() || producers[input] < 0 || consumers[input].size() != 1) continue;
      const Node& producer = graph.nodes[producers[input]];
      if (producer.as<Map>() || must_be_stored(graph, producer) || !run_together(graph, producer, reader)) continue;
      if (auto fused = with_epilogue(graph, producer, reader); fused && !holds_too_much(graph, producer, *fused)) {
        reader = *std::move(fused);
        changed = true;
      }
    }
  }
  return changed;
}

}  // namespace pumice::passes
