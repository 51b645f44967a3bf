// The IR as text, for dumps, errors and tests. Symbols are s0, s1...; variables i0, i1...; tensors t0, t1...
#pragma once

#include <string>

#include "ir/graph.h"

namespace pumice::ir {

std::string to_string(const Dim& dim);
std::string to_string(const Shape& shape);
std::string to_string(const Expr& expr);
std::string to_string(const Graph& graph);

}  // namespace pumice::ir
