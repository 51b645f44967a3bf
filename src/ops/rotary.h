// Rotary position embedding: pairs of a head's elements turn by an angle that grows with the position.
#pragma once

#include <functional>

#include "ops/call.h"

namespace pumice::ops {

struct Turn {
  Expr cosine;
  Expr sine;
};

struct Rotation {
  Dim width;                 // The elements past it stay as they are.
  bool interleaved = false;  // Whether a pair is two neighbours, or one element from each half.
  std::function<Turn(const Dim& entry, const Dim& position, const Dim& pair)> turn;
};

// `heads` is [batch, head, position, depth].
Value rotate(Call& op, const Value& heads, const Rotation& rotation);

// Turns that are looked up in tables of shape [position, pair]. `row` is over [batch, position], and is checked.
Rotation table_rotation(Call& op, const Value& cosines, const Value& sines, const Dim& width, bool interleaved,
                        const Formula& row);

}  // namespace pumice::ops
