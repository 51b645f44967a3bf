// Splits an operator into pieces that are lowered one after another, each as a node of its own.
//
// A lowering that needs a value from the device ends the stage, and is tried again from its start in the next. So an
// operator whose output's size depends on data has one piece that computes the size, and another that reads it.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "ops/lowering/operator.h"

namespace pumice::ops {

// A piece's inputs are the outputs of the piece before it, and then the operator's own inputs. It sees the operator's
// attributes. The last piece's outputs are the operator's.
struct Piece {
  std::string_view name;  // Unique among all pieces.
  size_t carried = 0;     // How many outputs the piece before it has.
  Lowering lower;
};

// The operator's row, with its lowering filled in, and then a row for each piece.
Operators in_pieces(Operator row, const std::vector<Piece>& pieces);

}  // namespace pumice::ops
