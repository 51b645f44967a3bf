// Resize, and Upsample, its older name. Interpolation is separable, so it goes axis by axis.
#include <ranges>

#include "ops/functions.h"
#include "ops/node_builder.h"
#include "ops/registry.h"
#include "ops/resize_axis.h"

namespace pumice::ops {
namespace {

// Axes share a pass while an output reads no more elements than this: trilinear is one pass, and bicubic two.
constexpr int kMostTapsInOnePass = 8;

Formula pick_nearest(Call& op, const std::vector<ResizedAxis>& axes) {
  const std::string rounding = op.text("nearest_mode", "round_prefer_floor");
  op.require(
      rounding == "round_prefer_floor" || rounding == "round_prefer_ceil" || rounding == "floor" || rounding == "ceil",
      "nearest_mode '{}' is unknown", rounding);
  return [&op, &axes, rounding](Index i) {
    for (const ResizedAxis& axis : axes) {
      // Before version 11 ONNX names no rule. This is the CPU provider's.
      const std::string rule = op.version() >= 11 ? rounding : op.holds(less(axis.scale, 1)) ? "ceil" : "floor";
      i[axis.axis] = clamp(axis.nearest(i[axis.axis], rule), axis.input);
    }
    return op.input(0)(i);
  };
}

// The input, as it is resized along one axis after another.
class Resampler {
 public:
  Resampler(Call& op, bool is_cubic)
      : op_(op),
        is_cubic_(is_cubic),
        slope_(op.real("cubic_coeff_a", -0.75F)),
        excludes_outside_(op.flag("exclude_outside")),
        real_(blended_as(op.input(0).type)),
        shape_(op.input(0).shape),
        read_([x = op.input(0), real = real_](const Index& i) { return cast(x(i), real); }) {}

  void resize(const ResizedAxis& axis) {
    const bool filters = op_.flag("antialias") && op_.holds(less(axis.scale, 1));
    if (taps_ > 1 && (filters || taps_ * 2 * radius() > kMostTapsInOnePass)) {
      read_ = op_.map(real_, shape_, read_);
      taps_ = 1;
    }
    shape_[axis.axis] = axis.output;
    read_ = filters ? filtered(axis) : interpolated(axis);
    if (!filters) taps_ *= 2 * radius();
  }

  const Formula& result() const { return read_; }

 private:
  int radius() const { return is_cubic_ ? 2 : 1; }

  Formula interpolated(const ResizedAxis& axis) const {
    return [*this, &axis](Index i) {
      const Coordinate at = axis.coordinate(i[axis.axis], real_);
      Expr sum = 0;
      Expr total_weight = 0;
      for (auto [index, weight] : is_cubic_ ? cubic_taps(at, slope_) : linear_taps(at)) {
        if (excludes_outside_) weight = where(within(index, axis.input), weight, 0);
        i[axis.axis] = clamp(index, axis.input);
        sum = sum + weighted(weight, read_(i));
        total_weight = total_weight + weight;
      }
      return excludes_outside_ ? sum / total_weight : sum;
    };
  }

  // Antialiasing stretches the kernel over all the inputs that an output stands for.
  Formula filtered(const ResizedAxis& axis) const {
    const Dim reach = max(Dim::of(cast(round_up(radius() / axis.scale), DataType::kInt64)), 1);
    NodeBuilder node(op_);
    const Index position = node.keep(shape_);
    const Dim step = node.reduce(2 * reach) - reach + 1;
    const Coordinate at = axis.coordinate(position[axis.axis], real_);

    const Expr distance = magnitude(size_as(step, real_) - at.fraction) * cast(axis.scale, real_);
    Expr weight = is_cubic_ ? cubic_weight(distance, slope_) : maximum(1 - distance, 0);
    if (excludes_outside_) weight = where(within(at.whole + step, axis.input), weight, 0);
    Index source = position;
    source[axis.axis] = clamp(at.whole + step, axis.input);
    const Expr sum = node.sum(weighted(weight, read_(source)));
    return node.store(real_, position, sum / node.sum(weight));
  }

  Call& op_;
  bool is_cubic_;
  double slope_;
  bool excludes_outside_;
  DataType real_;
  Shape shape_;
  Formula read_;
  int taps_ = 1;  // The elements that `read_` loads.
};

Formula interpolate(Call& op, const std::vector<ResizedAxis>& axes, bool is_cubic) {
  Resampler resampler(op, is_cubic);
  for (const ResizedAxis& axis : std::views::reverse(axes)) resampler.resize(axis);
  return [read = resampler.result(), type = op.input(0).type](const Index& i) { return from_blend(read(i), type); };
}

Outputs lower_resize(Call& op) {
  const Value& x = op.input(0);
  const std::string mode = op.text("mode", "nearest");
  op.require(mode == "nearest" || mode == "linear" || mode == "cubic", "mode '{}' is unknown", mode);
  const std::vector<ResizedAxis> axes = resized_axes(op);
  if (axes.empty()) return x;
  Shape shape = x.shape;
  for (const ResizedAxis& axis : axes) shape[axis.axis] = axis.output;
  if (!op.at_most(1, element_count(shape))) return op.map(x.type, shape, [](const Index&) { return Expr(0); });

  const Formula resized = mode == "nearest" ? pick_nearest(op, axes) : interpolate(op, axes, mode == "cubic");
  const Expr extrapolated = from_blend(cast(op.real("extrapolation_value", 0), blended_as(x.type)), x.type);
  return op.map(x.type, shape, [&](const Index& i) {
    Expr is_outside = ir::truth(false);
    for (const ResizedAxis& axis : axes) is_outside = is_outside | axis.is_outside(i[axis.axis]);
    return where(is_outside, extrapolated, resized(i));
  });
}

}  // namespace

Operators resize_operators() {
  return {
      {"Resize", 10, kNumbers | kBools, lower_resize},
      {"Upsample", 7, kNumbers | kBools, lower_resize},
  };
}

}  // namespace pumice::ops
