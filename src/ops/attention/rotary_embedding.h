// Rotary position embedding (RoPE): rotates pairs of a head's elements by angles that are proportional to the token's
// position. Su et al., "RoFormer", arXiv:2104.09864.
#pragma once

#include <functional>

#include "ops/lowering/call.h"

namespace pumice::ops {

struct CosSin {
  Expr cosine;
  Expr sine;
};

struct Rope {
  Dim width;                 // How many elements of a head are rotated. The rest are unchanged.
  bool interleaved = false;  // Whether a pair is two neighbours, and not one from each half of `width`.
  std::function<CosSin(const Dim& sequence, const Dim& position, const Dim& pair)> cos_sin;
};

// `heads` is [batch, head, position, head size].
Value apply_rope(Call& op, const Value& heads, const Rope& rope);

// RoPE whose cosines and sines come from tables of shape [position, pair]. `row` maps [batch, token, pair] to a row of
// the tables. It may come from data, and is checked in the shader.
Rope rope_from_tables(Call& op, const Value& cosines, const Value& sines, const Dim& width, bool interleaved,
                      const Formula& row);

}  // namespace pumice::ops
