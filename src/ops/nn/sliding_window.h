// The sliding window that convolution and pooling share: strides, dilations, padding and the output's size.
#pragma once

#include <cstdint>
#include <vector>

#include "ops/lowering/call.h"

namespace pumice::ops {

// All shapes and indices here are over the spatial axes alone.
class Window {
 public:
  // What to do with a window that is longer than its padded axis. In pooling, ONNX Runtime's CPU provider cuts it
  // short: the output has one element if the window overhangs by less than a stride, and none if by less than two.
  enum class Overhang : bool { kRejected, kCutShort };
  Window(Call& op, const Shape& input, const Shape& kernel, Overhang overhang = Overhang::kRejected);

  Shape output_shape() const;
  // The input coordinates under one tap of the window at `output`. A tap is a position in the kernel. They may fall in
  // the padding, or even beyond it.
  Index source(const Index& output, const Index& tap) const;
  Expr is_in_input(const Index& source) const;
  Expr is_in_padded_input(const Index& source) const;

  // The inverse, for col2im: a window that covers a given input pixel, and its tap that does. A loop of `attempt` over
  // most_covers() finds them all, and `exists` says whether an attempt has found one.
  struct Cover {
    Index output;
    Index tap;
    Expr exists;
  };
  Shape most_covers() const;
  Cover cover(const Index& input, const Index& attempt) const;

 private:
  struct Axis {
    Dim input;
    Dim kernel;
    Dim output;
    Dim pad_before;
    Dim pad_after;
    int64_t stride = 1;
    int64_t dilation = 1;
    bool may_overrun = false;  // Whether a window can reach past the end of the input.
  };
  std::vector<Axis> axes_;
};

}  // namespace pumice::ops
