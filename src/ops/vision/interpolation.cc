#include "ops/vision/interpolation.h"

namespace pumice::ops {
namespace {

// Coordinates are clamped to this, so that a few taps can be added to one without overflowing a 32-bit index.
constexpr double kFarthest = 0x1p31 - 0x1p16;

// The two polynomials of the cubic kernel: for distances up to 1, and for those from 1 to 2.
Expr near_weight(const Expr& distance, double a) { return ((a + 2) * distance - (a + 3)) * distance * distance + 1; }
Expr far_weight(const Expr& distance, double a) { return a * (distance - 1) * (distance - 2) * (distance - 2); }

Dim bounded_to_index(const Expr& whole) { return Dim::of(cast(where(is_nan(whole), 0, whole), DataType::kInt32)); }

}  // namespace

DataType blended_as(DataType type) { return type == DataType::kFloat64 ? type : DataType::kFloat32; }

Expr from_blend(const Expr& blend, DataType type) {
  if (is_float(type)) return blend;
  const Expr whole = ir::apply(Op::kRound, {blend});
  // The largest 32-bit or 64-bit integer rounds up as a float, so clamping before the conversion would still overflow.
  return where(less(whole, cast(highest(type), whole.type())),
               cast(maximum(whole, cast(lowest(type), whole.type())), type), highest(type));
}

Expr divide_exactly(const Expr& a, const Expr& b) {
  return a.type() == DataType::kFloat32 ? ir::apply(Op::kExactDiv, {a, b}) : a / b;
}
Expr round_down(const Expr& x) { return ir::apply(Op::kFloor, {x}); }
Expr round_up(const Expr& x) { return ir::apply(Op::kCeil, {x}); }

Dim to_index(const Expr& whole) { return bounded_to_index(clamp(whole, -kFarthest, kFarthest)); }
Dim clamp(const Dim& index, const Dim& size) { return min(max(index, 0), size - 1); }

Coordinate split(const Expr& coordinate, DataType fraction_type) {
  const Expr bounded = clamp(coordinate, -kFarthest, kFarthest);
  const Expr whole = round_down(bounded);
  return {bounded_to_index(whole), cast(bounded - whole, fraction_type)};
}

Taps linear_taps(const Coordinate& at) { return {{at.whole, 1 - at.fraction}, {at.whole + 1, at.fraction}}; }

Taps cubic_taps(const Coordinate& at, double a) {
  return {{at.whole - 1, far_weight(1 + at.fraction, a)},
          {at.whole, near_weight(at.fraction, a)},
          {at.whole + 1, near_weight(1 - at.fraction, a)},
          {at.whole + 2, far_weight(2 - at.fraction, a)}};
}

Expr cubic_weight(const Expr& distance, double a) {
  return where(less(distance, 1), near_weight(distance, a), far_weight(minimum(distance, 2), a));
}

Expr weighted(const Expr& weight, const Expr& element) { return weight * where(equal(weight, 0), 0, element); }

Expr blend(std::span<const Taps> axes, const Formula& read) {
  if (axes.empty()) return read({});
  Expr sum = 0;
  for (const Tap& tap : axes[0]) {
    const Formula along = [&](const Index& rest) { return read(join({tap.index}, rest)); };
    sum = sum + weighted(tap.weight, blend(axes.subspan(1), along));
  }
  return sum;
}

// The index is clamped and the value then selected. With no branch around them, the GPU can issue all the loads of an
// interpolation before it waits for the first.
Expr zero_padded(const Value& x, const Index& plane, const Index& pixel) {
  Index index = plane;
  Expr inside = ir::truth(true);
  for (const Dim& at : pixel) {
    const Dim& size = x.shape[index.size()];
    inside = inside & within(at, size);
    index.push_back(clamp(at, size));
  }
  return where(inside, x(index), 0);
}

}  // namespace pumice::ops
