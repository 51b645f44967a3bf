// A formula that reads each result of a reduction once is computed where that result is, before it is stored.
#include <algorithm>

#include "ir/rewrite.h"
#include "passes/analysis.h"
#include "passes/passes.h"

namespace pumice::passes {

using namespace ir;

namespace {

// The reader's variables in terms of the producer's, if `load` visits every element exactly once. It does when its
// row-major position is a mixed-radix number with the variables as digits: any chain of reshapes and transposes.
std::optional<Rewriter> invert(const Expr& load, const Node& reader, const Node& producer, const Shape& shape) {
  Affine position = split_uniform(flatten(load.dims(), shape));
  Index digits;
  Dim radix = 1;
  while (!position.parts.empty()) {
    const auto digit = std::ranges::find(position.parts, radix, &Affine::Part::scale);
    if (digit == position.parts.end() || !digit->varying.is_variable()) return std::nullopt;
    digits.insert(digits.begin(), digit->varying);
    radix = radix * extents_of(digits)[0];
    position.parts.erase(digit);
  }
  const bool uses_every_variable =
      std::ssize(digits) == std::ssize(reader.kept) - std::ranges::count(reader.kept, Dim(0));
  if (position.uniform != 0 || radix != element_count(shape) || !uses_every_variable) return std::nullopt;
  return std::move(Rewriter().bind_flat(digits, flatten(producer.position, shape)));
}

}  // namespace

std::optional<Node> with_epilogue(const Graph& graph, const Node& producer, const Node& reader) {
  const std::vector<Expr> loads = loads_of(reader, producer.output);
  if (loads.size() != 1) return std::nullopt;
  auto rename = invert(loads[0], reader, producer, graph.tensors[producer.output].shape);
  if (!rename) return std::nullopt;

  Node fused = producer;
  fused.output = reader.output;
  fused.position = (*rename)(reader.position);
  fused.value = replace((*rename)(reader.value), (*rename)(loads[0]), producer.value);
  fused.origins = reader.origins;
  fused.absorb_origins(producer);
  return is_compact(fused) ? std::optional(fused) : std::nullopt;
}

bool fuse_epilogues(Graph& graph) {
  const std::vector<int> producers = graph.producers();
  const std::vector<std::vector<int>> consumers = graph.consumers();
  std::vector<int> depths(graph.tensors.size());
  bool changed = false;
  for (Node& reader : graph.nodes) {
    // Of a residual block's two convolutions the later one takes the sum, so the other can run early.
    std::vector<TensorId> inputs = reader.inputs();
    std::ranges::stable_sort(inputs, std::greater(), [&](TensorId input) { return depths[input]; });
    depths[reader.output] = inputs.empty() ? 0 : depths[inputs[0]] + 1;

    for (const TensorId input : inputs) {
      if (!reader.is_formula() || producers[input] < 0 || consumers[input].size() != 1) continue;
      const Node& producer = graph.nodes[producers[input]];
      if (producer.as<Map>() || must_be_stored(graph, producer) || !run_together(graph, producer, reader)) continue;
      if (auto fused = with_epilogue(graph, producer, reader)) {
        reader = *std::move(fused);
        changed = true;
      }
    }
  }
  return changed;
}

}  // namespace pumice::passes
