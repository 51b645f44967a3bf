// Changes to nodes that several passes make.
#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"

namespace pumice::passes {

// Replaces each group of the node's loops by one loop.
void merge_loops(ir::Node& node, const std::vector<ir::Index>& kept, const std::vector<ir::Index>& reduced);

// `reader` computes the formula `source` wherever it loaded its output.
void inline_formula(const ir::Graph& graph, const ir::Node& source, ir::Node& reader);

// The variables of which `number` is made, the slowest first, if it takes each value below `count` exactly once. That
// holds for the position of a load after any chain of reshapes and transposes.
std::optional<ir::Index> digits_of(const ir::Dim& number, const ir::Dim& count);

// `producer` with the formula `reader` in its store, if that reads each of its results once.
std::optional<ir::Node> with_epilogue(const ir::Graph& graph, const ir::Node& producer, const ir::Node& reader);

// Adds a formula that is computed once, for `reader`.
ir::TensorId add_folded(ir::Graph& graph, const ir::Node& reader, const ir::Shape& shape, const ir::Expr& value,
                        ir::DataType storage);

// Returns where the others begin.
std::vector<ir::Node>::iterator put_folded_nodes_first(ir::Graph& graph);

}  // namespace pumice::passes
