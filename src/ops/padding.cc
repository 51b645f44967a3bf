// Operators that extend or mask a tensor by position.
#include "ops/registry.h"

namespace pumice::ops {
namespace {

std::vector<Dim> pads_of(Call& op) {
  if (op.version() >= 11) return op.host_sizes(1);
  const auto pads = op.get<std::vector<int64_t>>("pads");
  return {pads.begin(), pads.end()};
}

// Where position `at`, which may lie outside an axis of `size`, takes its value from.
Dim extended(const std::string& mode, const Dim& at, const Dim& size) {
  if (mode == "edge") return min(max(at, 0), size - 1);
  if (mode == "wrap") return mod(at, size);
  const Dim period = 2 * (size - 1);
  const Dim phase = mod(at, max(period, 1));
  return min(phase, period - phase);
}

Outputs lower_pad(Call& op) {
  const Value& x = op.input(0);
  const std::string mode = op.text("mode", "constant");
  op.require(mode == "constant" || mode == "edge" || mode == "reflect" || mode == "wrap", "mode '{}' is unknown", mode);
  const std::vector<Dim> pads = pads_of(op);
  const std::vector<int> axes = op.has_input(3) ? op.axes(op.host_constants(3), x.rank()) : ir::iota(x.rank());
  op.require(pads.size() == 2 * axes.size(), "there are {} pads for {} axes", pads.size(), axes.size());
  for (const Dim& pad : pads) {
    op.require(op.at_most(-INT32_MAX, pad) && op.at_most(pad, INT32_MAX), "pad {} is out of range", op.value_of(pad));
  }

  Shape shape = x.shape;
  for (size_t n = 0; n < axes.size(); ++n) {
    Dim& size = shape[axes[n]];
    size = size + pads[n] + pads[axes.size() + n];
    op.require(op.at_most(0, size), "axis {} would have size {}", axes[n], op.value_of(size));
  }
  return op.map(x.type, shape, [&](Index i) {
    Expr inside = ir::truth(true);
    for (size_t n = 0; n < axes.size(); ++n) {
      const Dim& before = pads[n];
      const Dim& after = pads[axes.size() + n];
      Dim& at = i[axes[n]];
      if (before == 0 && after == 0) continue;
      if (mode == "constant") {
        at = at - before;
        inside = inside & within(at, x.shape[axes[n]]);
        continue;
      }
      // A negative pad crops first, as on the CPU provider.
      const Dim kept = x.shape[axes[n]] + min(before, 0) + min(after, 0);
      op.require(op.at_most(1, kept) || op.equals(shape[axes[n]], 0), "mode '{}' cannot extend an empty axis", mode);
      at = extended(mode, at - max(before, 0), max(kept, 1)) - min(before, 0);
    }
    return branch(inside, x(i), op.has_input(2) ? op.scalar(2) : op.real("value", 0));
  });
}

Outputs lower_tile(Call& op) {
  const Value& x = op.input(0);
  Shape shape = op.host_sizes(1);
  op.require(std::ssize(shape) == x.rank(), "there are {} repeats for rank {}", shape.size(), x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    op.require(op.at_most(0, shape[axis]) && op.at_most(shape[axis], INT32_MAX), "a repeat is {}",
               op.value_of(shape[axis]));
    shape[axis] = max(shape[axis], 0) * x.shape[axis];
  }
  return op.map(x.type, shape, [&](Index i) {
    for (int axis = 0; axis < x.rank(); ++axis) i[axis] = mod(i[axis], x.shape[axis]);
    return x(i);
  });
}

// Which diagonal an element of a matrix lies on, counted upwards from the main one.
Expr diagonal_of(const Index& i) { return Expr::size(i.back() - i[i.size() - 2]); }

Outputs lower_trilu(Call& op) {
  const Value& x = op.input(0);
  op.require(x.rank() >= 2, "the input must have rank 2 or more");
  const Expr k = op.has_input(1) ? op.host_scalar(1) : Expr::size(0);
  const bool upper = op.flag("upper", true);
  return op.map(x.type, x.shape, [&](const Index& i) {
    return where(upper ? less_equal(k, diagonal_of(i)) : less_equal(diagonal_of(i), k), x(i), 0);
  });
}

Outputs lower_eye_like(Call& op) {
  const Value& x = op.input(0);
  op.require(x.rank() == 2, "the input must be a matrix");
  return op.map(op.type("dtype", x.type), x.shape,
                [&](const Index& i) { return equal(diagonal_of(i), Expr::size(op.integer("k", 0))); });
}

}  // namespace

Operators padding_operators() {
  return {
      {"EyeLike", 9, kAnyType, lower_eye_like},
      {"Pad", 2, kAnyType, lower_pad},
      {"Tile", 6, kAnyType, lower_tile},
      {"Trilu", 14, kAnyType, lower_trilu},
  };
}

}  // namespace pumice::ops
