// Questions about nodes that several passes ask.
#pragma once

#include <vector>

#include "ir/graph.h"

namespace pumice::passes {

// A fused node stays within these, which bounds compile time and register use.
constexpr int kMaxExpressionSize = 192;
constexpr int kMaxIndexWeight = 128;
constexpr size_t kMaxIndexTerms = 64;

// The number of operations and loads that a shader evaluates.
int size_of(const std::vector<ir::Expr>& expressions);
// Whether `node` is within the limits above.
bool is_compact(const ir::Node& node);

// Whether moving `source` into its reader, which gives `fused`, would keep too much memory alive until that runs. A
// model may cut a large computation into pieces to save memory, and one node that read them all would undo that.
bool holds_too_much(const ir::Graph& graph, const ir::Node& source, const ir::Node& fused);

// The loads of `tensor` in `node`.
std::vector<ir::Expr> loads_of(const ir::Node& node, ir::TensorId tensor);

// Whether some coordinate of `load` mixes kept and reduced variables: in a convolution, but also in a part of a long
// row, or in a row that was reshaped.
bool is_windowed(const ir::Expr& load, const ir::Node& node);

// Whether `operand` reads constants and nothing else, so that it can be computed once.
bool is_weight(const ir::Graph& graph, const ir::Expr& operand);

// Whether a flattened Contract's rhs is such a weight, and none of its sizes is free.
bool has_fixed_weight(const ir::Graph& graph, const ir::Node& gemm);

// Whether the node's output is needed in memory, whoever reads it.
bool must_be_stored(const ir::Graph& graph, const ir::Node& node);

// Whether the graph updates a KV cache, as a language model's does.
bool has_kv_cache(const ir::Graph& graph);

// Whether work may move between two nodes: not to one that runs more often.
bool run_together(const ir::Graph& graph, const ir::Node& a, const ir::Node& b);

}  // namespace pumice::passes
