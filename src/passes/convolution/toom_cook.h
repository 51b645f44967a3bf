// The matrices of Winograd's F(m, 3), which gives m outputs of a filter with three taps in m + 2 multiplications:
//
//   outputs = output * ((filter * taps) . (input * pixels))
#pragma once

#include "ir/primitives.h"

namespace pumice::passes {

struct WinogradMatrices {
  // `tile` is m: 2 or 4.
  explicit WinogradMatrices(int tile);

  ir::Transform::Matrix input, filter, output;  // In the literature, B^T, G and A^T.
};

}  // namespace pumice::passes
