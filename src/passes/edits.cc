#include "passes/edits.h"

#include <algorithm>

#include "ir/rewrite.h"
#include "passes/analysis.h"

namespace pumice::passes {

using namespace ir;

std::optional<Index> digits_of(const Dim& number, const Dim& count) {
  Affine position = split_uniform(number);
  Index digits;
  Dim radix = 1;
  while (!position.parts.empty()) {
    const auto digit = std::ranges::find(position.parts, radix, &Affine::Part::scale);
    if (digit == position.parts.end() || !digit->varying.is_variable()) return std::nullopt;
    digits.insert(digits.begin(), digit->varying);
    radix = radix * extents_of(digits)[0];
    position.parts.erase(digit);
  }
  return position.uniform == 0 && radix == count ? std::optional(digits) : std::nullopt;
}

std::optional<Node> with_epilogue(const Graph& graph, const Node& producer, const Node& reader) {
  const std::vector<Expr> loads = loads_of(reader, producer.output);
  if (loads.size() != 1) return std::nullopt;
  const Shape& shape = graph.tensors[producer.output].shape;
  const auto digits = digits_of(flatten(loads[0].dims(), shape), element_count(shape));
  if (!digits || digits->size() != without_constants(reader.kept).size()) return std::nullopt;
  Rewriter rename;
  rename.bind_flat(*digits, flatten(producer.position, shape));

  Node fused = producer;
  fused.output = reader.output;
  fused.position = rename(reader.position);
  fused.value = replace(rename(reader.value), rename(loads[0]), producer.value);
  fused.origins = reader.origins;
  fused.absorb_origins(producer);
  return is_compact(fused) ? std::optional(fused) : std::nullopt;
}

void merge_loops(Node& node, const std::vector<Index>& kept, const std::vector<Index>& reduced) {
  Rewriter rewriter;
  Index loops;
  for (const Index& group : join(kept, reduced)) {
    loops.push_back(Dim::variable(static_cast<int>(loops.size()), element_count(extents_of(group))));
    rewriter.bind_flat(group, loops.back());
  }
  node.rewrite(rewriter);
  node.kept = slice(loops, 0, kept.size());
  node.reduced = slice(loops, kept.size());
}

void inline_formula(const Graph& graph, const Node& source, Node& reader) {
  Rewriter read_constants([&](const Expr& part) {
    return part.op() == Op::kLoad ? std::optional(graph.load(part.id(), part.dims())) : std::nullopt;
  });
  Rewriter rewriter([&](const Expr& part) -> std::optional<Expr> {
    if (part.op() != Op::kLoad) return std::nullopt;
    return part.id() == source.output ? read_constants(source.value_at(part.dims()))
                                      : graph.load(part.id(), part.dims());
  });
  reader.rewrite(rewriter);
  reader.absorb_origins(source);
}

TensorId add_folded(Graph& graph, const Node& reader, const Shape& shape, const Expr& value, DataType storage) {
  const TensorId id = graph.add_map(storage, shape, value, reader.origins);
  graph.tensors[id].role = Role::kFolded;
  return id;
}

std::vector<Node>::iterator put_folded_nodes_first(Graph& graph) {
  const auto is_folded = [&](const Node& node) { return graph.tensors[node.output].is_known(); };
  return std::ranges::stable_partition(graph.nodes, is_folded).begin();
}

}  // namespace pumice::passes
