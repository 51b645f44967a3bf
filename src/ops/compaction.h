// For operators whose output's size depends on data. They count in one stage, and fill in the next.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "ops/registry.h"

namespace pumice::ops {

// A piece of such an operator. Its inputs are the `carried` outputs of the piece before, and then the operator's own.
struct Piece {
  std::string_view name;  // Names it in errors.
  size_t carried = 0;
  Lowering lower;
};
// The operator's row, followed by those of its pieces.
Operators in_pieces(Operator row, const std::vector<Piece>& pieces);

struct Tally {
  Value running;  // For each place, how many up to it are chosen.
  Value total;
};
Tally tally(Call& op, const Dim& places, const std::function<Expr(const Dim&)>& is_chosen);

// In a later piece: the list of the chosen places. The tally is in the inputs from `first_input`.
Value chosen_places(Call& op, size_t first_input);

}  // namespace pumice::ops
