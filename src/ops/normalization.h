// The normalisations that other operators are built from.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "ops/node_builder.h"

namespace pumice::ops {

// first, first + 1, ..., rank - 1.
std::vector<int> axes_from(int first, int rank);

// The axes of a Softmax or of one of its kind. Before version 13, `axis` splits the tensor into a matrix.
std::vector<int> softmax_axes(const Call& op);
Value softmax(Call& op, const Value& x, const std::vector<int>& axes);
// Adds the steps that reduce the row of `x` to `node`. The result turns any element of that row into its logarithm.
std::function<Expr(const Expr&)> log_softmax(NodeBuilder& node, const Expr& x);

struct Moments {
  Expr mean;
  Expr variance;
};
Moments moments(NodeBuilder& node, const Expr& x);

struct LayerNorm {
  int axis = 0;         // A row is this axis and those after it.
  bool centres = true;  // Otherwise the mean counts as 0: RMS normalisation.
  float epsilon = 0;
  Value scale;
  std::optional<Value> bias;
  DataType statistics_type = DataType::kFloat32;
};
struct Normalized {
  Value y;  // Of the scale's type.
  Value mean;
  Value inverse_deviation;
};
Normalized normalize_rows(Call& op, const Value& x, const LayerNorm& norm);

}  // namespace pumice::ops
