// The mean and the variance, which the normalisations share.
#pragma once

#include "ops/lowering/node_builder.h"

namespace pumice::ops {

struct Moments {
  Expr mean;
  Expr variance;
};

// Adds two reductions to `node`. It takes two passes, since E[x^2] - E[x]^2 would lose digits to cancellation.
inline Moments moments(NodeBuilder& node, const Expr& x) {
  const Expr count = node.count(x.type());
  const Expr mean = node.sum(x) / count;
  return {mean, node.sum((x - mean) * (x - mean)) / count};
}

}  // namespace pumice::ops
