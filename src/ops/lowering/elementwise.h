// Builds the lowering of an elementwise operator from the expression for one element. Inputs broadcast as in NumPy.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "ops/lowering/operator.h"

namespace pumice::ops {

// The result has the type `like`, unless the expression is a bool.
Value elementwise(Call& op, const std::vector<Value>& inputs, DataType like,
                  const std::function<Expr(const std::vector<Expr>&)>& expression);

// For an operator of one input. The form that takes the Call can read attributes.
Lowering unary(std::function<Expr(const Expr& x)> expression);
Lowering unary(std::function<Expr(Call& op, const Expr& x)> expression);
Lowering unary(Op operation);
// For an operator of two inputs, or of any number, which are then combined from left to right.
Lowering binary(std::function<Expr(const Expr& a, const Expr& b)> expression);
Lowering binary(Op operation);

}  // namespace pumice::ops
