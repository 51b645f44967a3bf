// Lowerings of operators that are one expression over their broadcast inputs.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "ops/registry.h"

namespace pumice::ops {

// The result has the type of `like`, or bool if the expression does.
Value elementwise(Call& op, const std::vector<Value>& inputs, DataType like,
                  const std::function<Expr(const std::vector<Expr>&)>& expression);

Lowering unary(std::function<Expr(const Expr& x)> expression);
Lowering unary(std::function<Expr(Call& op, const Expr& x)> expression);
Lowering unary(Op operation);
// Folds any number of inputs from the left.
Lowering binary(std::function<Expr(const Expr& a, const Expr& b)> expression);
Lowering binary(Op operation);

}  // namespace pumice::ops
