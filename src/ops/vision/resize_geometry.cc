#include "ops/vision/resize_geometry.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace pumice::ops {
namespace {

struct Fraction {
  Dim numerator;
  Dim denominator;
};

// The output size and the scale that the input `scales` or `sizes` asks for, along one axis.
struct Request {
  Dim output;
  Expr scale;
  std::optional<Fraction> exact_scale;
};

Fraction reduced(const Dim& numerator, const Dim& denominator) {
  if (numerator.constant() && denominator.constant()) {
    const int64_t common = std::max<int64_t>(std::gcd(numerator.offset(), denominator.offset()), 1);
    return {numerator.offset() / common, denominator.offset() / common};
  }
  if (const auto times = exact_div(numerator, denominator); times && times->constant()) return {*times, 1};
  if (const auto times = exact_div(denominator, numerator); times && times->constant()) return {1, *times};
  return {numerator, denominator};
}

Request by_fraction(const Dim& output, const Fraction& scale) {
  return {output, size_as(scale.numerator, DataType::kFloat32) / size_as(scale.denominator, DataType::kFloat32), scale};
}

Request by_scale(Call& op, const Dim& input, const Expr& scale) {
  op.require(op.holds(less(0, scale) & less(scale, 0x1p31)), "a scale must be above 0 and below 2^31");
  // A scale that is a multiple of 1 / 1024, such as 2, 1.5 or 0.25, is taken as an exact fraction. A scale such as 0.6,
  // which a float only approximates, stays a float.
  constexpr int64_t kParts = 1024;
  if (const auto known = scale.constant(); known && std::fmod(known->real * kParts, 1) == 0) {
    const Fraction exact = reduced(static_cast<int64_t>(known->real * kParts), kParts);
    return by_fraction(floor_div(input * exact.numerator, exact.denominator), exact);
  }
  if (op.holds(equal(scale, 1))) return by_fraction(input, {1, 1});
  // The size is multiplied in fp32, as on ONNX Runtime's CPU provider. So 0.7 of 10 is 7, where float64 would give 6.
  return {max(Dim::of(cast(size_as(input, DataType::kFloat32) * scale, DataType::kInt64)), 0), scale};
}

std::vector<Request> by_sizes(Call& op, const Shape& inputs, const Shape& sizes) {
  std::vector<Request> requests;
  for (size_t i = 0; i < sizes.size(); ++i) {
    op.require(op.at_most(0, sizes[i]) && op.at_most(sizes[i], INT32_MAX), "a size is {}", op.value_of(sizes[i]));
    op.require(op.at_most(1, inputs[i]) || op.equals(sizes[i], 0), "an empty axis cannot be resized");
    const Dim size = max(sizes[i], 0);
    requests.push_back(by_fraction(size, reduced(size, inputs[i])));
  }
  const std::string policy = op.text("keep_aspect_ratio_policy", "stretch");
  if (policy == "stretch" || requests.empty()) return requests;
  op.require(policy == "not_larger" || policy == "not_smaller", "keep_aspect_ratio_policy '{}' is unknown", policy);

  Fraction scale = *requests[0].exact_scale;
  for (const Request& request : requests) {
    const auto& [numerator, denominator] = *request.exact_scale;
    const bool is_smaller = op.at_most(numerator * scale.denominator, scale.numerator * denominator);
    if (is_smaller == (policy == "not_larger")) scale = *request.exact_scale;
  }
  for (size_t i = 0; i < sizes.size(); ++i) {
    requests[i] =
        by_fraction(floor_div(2 * inputs[i] * scale.numerator + scale.denominator, 2 * scale.denominator), scale);
  }
  return requests;
}

std::vector<Request> requests_of(Call& op, const Shape& inputs) {
  std::vector<Expr> scales;
  for (const float scale : op.find<std::vector<float>>("scales").value_or(std::vector<float>{})) {
    scales.push_back(cast(scale, DataType::kFloat32));
  }
  // Exporters write an empty tensor for whichever of `scales` and `sizes` they do not use.
  if (const size_t input = op.version() < 11 ? 1 : 2; op.has_input(input)) scales = op.host_values(input);
  const Shape sizes = op.has_input(3) ? op.host_sizes(3) : Shape{};
  op.require(scales.empty() || sizes.empty(), "both scales and sizes are given");
  op.require(scales.size() + sizes.size() == inputs.size(), "there are {} scales or sizes for {} axes",
             scales.size() + sizes.size(), inputs.size());
  if (scales.empty()) return by_sizes(op, inputs, sizes);

  std::vector<Request> requests;
  requests.reserve(scales.size());
  for (size_t i = 0; i < scales.size(); ++i) requests.push_back(by_scale(op, inputs[i], scales[i]));
  return requests;
}

Line line_of(std::string_view transform, const ResizedAxis& axis, const Fraction& scale) {
  const auto& [p, q] = scale;
  if (transform == "asymmetric") return {q, 0, p};
  if (transform == "tf_half_pixel_for_nn") return {2 * q, q, 2 * p};
  const Dim centring = transform == "half_pixel_symmetric" ? axis.input * p - axis.output * q : 0;
  return {2 * q, q - p + centring, 2 * p};
}

std::function<Expr(const Dim&)> place_of(const std::string& transform, const ResizedAxis& axis, DataType real) {
  const Expr scale = cast(axis.scale, real);
  const Expr input = size_as(axis.input, real);
  const Expr centring = input / 2 * (1 - size_as(axis.output, real) / (scale * input));
  return [=](const Dim& at) {
    const Expr x = size_as(at, real);
    if (transform == "asymmetric") return x / scale;
    if (transform == "tf_half_pixel_for_nn") return (x + 0.5) / scale;
    return (transform == "half_pixel_symmetric" ? centring : 0) + (x + 0.5) / scale - 0.5;
  };
}

std::function<Expr(const Dim&)> place_in_crop(const ResizedAxis& axis, const Expr& start, const Expr& end) {
  const DataType real = start.type();
  const Expr last = size_as(axis.input - 1, real);
  const Expr steps = size_as(axis.output - 1, real);
  return [=](const Dim& at) {
    return where(less(0, steps),
                 start * last + divide_exactly(size_as(at, real) * (end - start) * last, maximum(steps, 1)),
                 0.5 * (start + end) * last);
  };
}

void set_coordinates(Call& op, ResizedAxis& axis, const std::string& transform, const Request& request) {
  if (transform == "align_corners") {
    const auto [step, divisor] = reduced(axis.input - 1, max(axis.output - 1, 1));
    axis.line = {step, 0, divisor};
  } else if (transform == "pytorch_half_pixel" && !op.at_most(2, axis.output)) {
    axis.line = {0, 0, 1};
  } else if (request.exact_scale) {
    axis.line = line_of(transform, axis, *request.exact_scale);
  } else {
    axis.place = place_of(transform, axis, blended_as(op.input(0).type));
    return;
  }
  // A bound on the intermediate products. The factor 2 is for nearest(), which counts in halves.
  const Dim largest = 2 * (axis.line->step * axis.output + axis.line->divisor * (axis.input + 2));
  axis.overflows_index = !op.at_most(largest, INT32_MAX);
}

// The input coordinate of output `at`, as a whole part and a remainder. The fraction is remainder / line.divisor.
std::pair<Dim, Expr> divide(const Line& line, const Dim& at, bool overflows_index) {
  if (!overflows_index) {
    const Dim dividend = line.step * at + line.offset;
    return {floor_div(dividend, line.divisor), Expr::size(mod(dividend, line.divisor))};
  }
  // This division is in 64 bits, and truncates towards 0. No coordinate is below -1, so adding 1 before it and
  // subtracting 1 after it rounds down.
  const Expr dividend = Expr::size(line.step) * Expr::size(at) + Expr::size(line.offset + line.divisor);
  const Expr quotient = dividend / Expr::size(line.divisor);
  return {Dim::of(quotient) - 1, dividend - quotient * Expr::size(line.divisor)};
}

}  // namespace

Coordinate ResizedAxis::coordinate(const Dim& at, DataType fraction_type) const {
  if (!line) return split(place(at), fraction_type);
  const auto [whole, remainder] = divide(*line, at, overflows_index);
  const Expr narrow = overflows_index ? remainder : cast(remainder, DataType::kInt32);
  return {whole, cast(narrow, fraction_type) * (1 / size_as(line->divisor, fraction_type))};
}

Dim ResizedAxis::nearest(const Dim& at, std::string_view rounding) const {
  const bool is_up = rounding == "ceil" || rounding == "round_prefer_floor";
  // Rounding to the nearest is ceil(x - 1/2) if ties go down, and floor(x + 1/2) if they go up. `shift` counts halves.
  const int shift = rounding == "round_prefer_floor" ? -1 : rounding == "round_prefer_ceil" ? 1 : 0;
  if (!line) return to_index((is_up ? round_up : round_down)(place(at) + 0.5 * shift));
  const auto& [step, offset, divisor] = *line;
  const Dim shifted = 2 * offset + shift * divisor + (is_up ? 2 * divisor - 1 : 0);
  return divide({2 * step, shifted, 2 * divisor}, at, overflows_index).first;
}

Expr ResizedAxis::is_outside(const Dim& at) const {
  if (!extrapolates) return ir::truth(false);
  const Expr x = place(at);
  return less(x, 0) | less(size_as(input - 1, x.type()), x);
}

std::vector<ResizedAxis> resized_axes(Call& op) {
  const Value& x = op.input(0);
  const auto given = op.find<std::vector<int64_t>>("axes");
  const std::vector<int> named = given && !given->empty() ? op.axes(*given, x.rank()) : ir::iota(x.rank());
  const std::vector<Request> requests = requests_of(op, select(x.shape, named));

  const std::string transform =
      op.version() < 11 ? "asymmetric" : op.text("coordinate_transformation_mode", "half_pixel");
  const bool crops = transform == "tf_crop_and_resize";
  op.require(crops || transform == "half_pixel" || transform == "half_pixel_symmetric" || transform == "asymmetric" ||
                 transform == "pytorch_half_pixel" || transform == "align_corners" ||
                 transform == "tf_half_pixel_for_nn",
             "coordinate_transformation_mode '{}' is unknown", transform);
  std::vector<Expr> roi = ir::join(std::vector<Expr>(named.size(), 0), std::vector<Expr>(named.size(), 1));
  if (crops && op.has_input(1)) roi = op.host_values(1);
  op.require(roi.size() == 2 * named.size(), "roi has {} entries for {} axes", roi.size(), named.size());

  std::vector<ResizedAxis> axes;
  for (size_t i = 0; i < named.size(); ++i) {
    const Request& request = requests[i];
    ResizedAxis axis{.axis = named[i], .input = x.shape[named[i]], .output = request.output, .scale = request.scale};
    const auto& exact = request.exact_scale;
    const bool is_unscaled = exact && op.equals(exact->numerator, exact->denominator);
    if (crops) {
      const Expr start = cast(roi[i], blended_as(x.type));
      const Expr end = cast(roi[named.size() + i], blended_as(x.type));
      if (is_unscaled && op.holds(equal(start, 0) & equal(end, 1))) continue;
      axis.place = place_in_crop(axis, start, end);
      axis.extrapolates = true;
    } else {
      if (is_unscaled) continue;
      set_coordinates(op, axis, transform, request);
    }
    axes.push_back(std::move(axis));
  }
  std::ranges::sort(axes, {}, &ResizedAxis::axis);
  return axes;
}

}  // namespace pumice::ops
