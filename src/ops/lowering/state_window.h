// The attribute state_window of com.microsoft's recurrent operators. Above 0, a state has one more axis in front, for
// the states after each of the last few tokens, so that speculative decoding can roll back.
#pragma once

#include "ops/lowering/call.h"

namespace pumice::ops {

class StateWindow {
 public:
  explicit StateWindow(Call& op);

  int64_t slots() const { return slots_; }
  // The shape of the operator's state, if one slot has `shape`.
  Shape around(const Shape& shape) const { return slots_ == 0 ? shape : join({slots_}, shape); }
  // Reads the latest slot of the past state, which is zeros if that input is omitted.
  Formula latest(size_t input, const Shape& shape) const;

 private:
  Call& op_;
  int64_t slots_;
};

}  // namespace pumice::ops
