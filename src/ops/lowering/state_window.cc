#include "ops/lowering/state_window.h"

#include "ops/lowering/checks.h"

namespace pumice::ops {

StateWindow::StateWindow(Call& op) : op_(op), slots_(op.integer("state_window", 0)) {
  op.require(slots_ >= 0 && slots_ <= 8, "state_window is {}, not from 0 to 8", slots_);
}

Formula StateWindow::latest(size_t input, const Shape& shape) const {
  if (!op_.has_input(input)) return [](const Index&) { return Expr(0); };
  const Value& past = op_.input(input);
  require_shape(op_, past, around(shape), "past_state");
  return [past, slots = slots_](const Index& i) { return past(slots == 0 ? i : join({slots - 1}, i)); };
}

}  // namespace pumice::ops
