// Recognises quantised tensors in the expressions that read them.
#pragma once

#include <optional>

#include "ir/graph.h"

namespace pumice::passes {

// Flipping this bit of a uint8 code, and adding it to the zero point, gives the same value as an int8.
constexpr int kSignBit = -128;

// (code - zero_point) * scale, or without a scale just the int32 difference.
struct Dequantization {
  ir::Expr code;        // An int8 or a uint8.
  ir::Expr zero_point;  // An int32 within the range of that type.
  std::optional<ir::Expr> scale;
};
std::optional<Dequantization> match_dequantization(const ir::Expr& value);

// branch(condition, a, b), for weights that come to lie side by side. Two quantised ones of one kind keep the form of
// one, with the choice made for each of its parts.
ir::Expr choose_weight(const ir::Expr& condition, const ir::Expr& a, const ir::Expr& b);

// How many bits are enough for a code, signed or not as its type is: 2, 4 or 8.
int significant_bits(const ir::Graph& graph, const ir::Expr& code);

// Whether `value` is a float made of constants that are narrower than any float. Storing it would undo their saving.
bool is_quantized_weight(const ir::Graph& graph, const ir::Expr& value);

}  // namespace pumice::passes
