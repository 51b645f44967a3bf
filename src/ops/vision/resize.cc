// Resize, and Upsample, which is its older name. Interpolation is separable, so it is done one axis at a time.
#include <ranges>

#include "ops/lowering/node_builder.h"
#include "ops/lowering/operator.h"
#include "ops/lowering/scalar_functions.h"
#include "ops/vision/interpolation.h"
#include "ops/vision/resize_geometry.h"

namespace pumice::ops {
namespace {

// Several axes are interpolated by one node as long as an output reads at most this many inputs. Past that, storing the
// intermediate result saves loads. So trilinear interpolation is one node, and bicubic is two.
constexpr int kMostTapsInOnePass = 8;

Formula pick_nearest(Call& op, const std::vector<ResizedAxis>& axes) {
  const std::string rounding = op.text("nearest_mode", "round_prefer_floor");
  op.require(
      rounding == "round_prefer_floor" || rounding == "round_prefer_ceil" || rounding == "floor" || rounding == "ceil",
      "nearest_mode '{}' is unknown", rounding);
  return [&op, &axes, rounding](Index i) {
    for (const ResizedAxis& axis : axes) {
      // Before version 11, ONNX does not say how to round. This is what ONNX Runtime's CPU provider does.
      const std::string rule = op.version() >= 11 ? rounding : op.holds(less(axis.scale, 1)) ? "ceil" : "floor";
      i[axis.axis] = clamp(axis.nearest(i[axis.axis], rule), axis.input);
    }
    return op.input(0)(i);
  };
}

// Resizes the input along one axis after another, and holds the result so far as a formula.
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

  // Downsampling with antialiasing: the filter is widened by 1 / scale, so that every input pixel contributes.
  Formula filtered(const ResizedAxis& axis) const {
    const Dim reach = max(Dim::of(cast(round_up(radius() / axis.scale), DataType::kInt64)), 1);
    NodeBuilder node(op_);
    const Index position = node.keep(shape_);
    const Dim offset = node.reduce(2 * reach) - reach + 1;
    const Coordinate at = axis.coordinate(position[axis.axis], real_);

    const Expr distance = magnitude(size_as(offset, real_) - at.fraction) * cast(axis.scale, real_);
    Expr weight = is_cubic_ ? cubic_weight(distance, slope_) : maximum(1 - distance, 0);
    if (excludes_outside_) weight = where(within(at.whole + offset, axis.input), weight, 0);
    Index source = position;
    source[axis.axis] = clamp(at.whole + offset, axis.input);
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
  int taps_ = 1;  // How many elements one evaluation of `read_` loads.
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
      {"Resize", 10, kNumbers | kBools,
       Signature(4, 1,
                 "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value "
                 "keep_aspect_ratio_policy mode nearest_mode"),
       lower_resize},
      {"Upsample", 7, kNumbers | kBools, Signature(2, 1, "mode scales"), lower_resize},
  };
}

}  // namespace pumice::ops
