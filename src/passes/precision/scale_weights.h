// Keeps the weights that `precision=fp16` rounds within fp16's range.
//
// Trained weights nearly always are. But folding a batch norm leaves some channels tiny, and a norm's gain can take
// them anywhere. Each column of such a weight is then scaled by a power of two, which is exact, and the product scales
// back.
#pragma once

#include <optional>

#include "ir/graph.h"

namespace pumice::passes {

// Whether the peak of every row of a constant is a normal half, so that rounding it loses no more than usual.
bool rows_fit_half(const ir::Tensor& table);

// An estimate of the largest magnitude in the weight of a flattened product. Nothing if the host cannot tell, or if
// some row or column is tiny.
std::optional<double> peak_of_weight(const ir::Graph& graph, const ir::Node& product);

struct ScaledWeight {
  ir::Expr weight;  // Fits fp16.
  ir::Expr scale;   // For each column: what its sums must be multiplied by.
};

// `weight` is over the loops of `product`, which has been flattened. May add folded nodes at the end of the graph.
ScaledWeight scale_to_half(ir::Graph& graph, const ir::Node& product, const ir::Expr& weight);

}  // namespace pumice::passes
