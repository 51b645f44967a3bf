// What a float is used for, which decides how exactly it must be computed and stored.
#pragma once

namespace pumice::ir {

// Unless its comment says otherwise, a use reaches back to the matrix products that the value comes from.
struct Use {
  bool operand = false;    // Of a matrix product.
  bool output = false;     // Reaches back only to a norm or a softmax.
  bool compared = false;   // Or sorted, quantised or cut: the least change may change a result altogether.
  bool whole = false;      // Cut to a whole number, or tested for equality. Reaches back only to a norm.
  bool angle = false;      // Likewise.
  bool unseen = false;     // Likewise. It enters or leaves a body that ONNX Runtime runs, so it may be either.
  bool centred = false;    // Its own mean or extreme is taken off it. Reaches back only through formulas.
  bool exponent = false;   // As a score of a softmax is.
  bool logarithm = false;  // Also reaches through a product of powers, such as a bank of mel filters.
  bool divisor = false;    // Reaches back only through copies.

  bool operator==(const Use&) const = default;
};

}  // namespace pumice::ir
