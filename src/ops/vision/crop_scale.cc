// Operators that prepare an image for a model: CenterCropPad, and ONNX's withdrawn Crop and ImageScaler.
#include <span>

#include "ops/lowering/checks.h"
#include "ops/lowering/operator.h"

namespace pumice::ops {
namespace {

Outputs lower_center_crop_pad(Call& op) {
  const Value& x = op.input(0);
  const Shape sizes = sizes_in(op, 1, "shape");
  const auto given = op.find<std::vector<int64_t>>("axes");
  const std::vector<int> axes = given ? op.axes(*given, x.rank()) : ir::iota(x.rank());
  op.require(sizes.size() == axes.size(), "shape has {} entries for {} axes", sizes.size(), axes.size());
  Shape shape = x.shape;
  for (size_t n = 0; n < axes.size(); ++n) shape[axes[n]] = sizes[n];
  return op.map(x.type, shape, [&](Index i) {
    Expr inside = ir::truth(true);
    for (const int axis : axes) {
      const Dim surplus = x.shape[axis] - shape[axis];
      i[axis] = i[axis] + floor_div(max(surplus, 0), 2) - floor_div(max(-surplus, 0), 2);
      inside = inside & within(i[axis], x.shape[axis]);
    }
    return branch(inside, x(i), 0);
  });
}

Outputs lower_crop(Call& op) {
  const Value& x = op.input(0);
  require_rank(x, 4, "the input");
  const auto border = list_attribute(op, "border", 4, 0);  // Left, top, right, bottom.
  const bool has_size = !op.find<std::vector<int64_t>>("scale").value_or(std::vector<int64_t>{}).empty();
  Shape shape = x.shape;
  for (const int axis : {0, 1}) {
    const Dim rest = x.shape[2 + axis] - border[1 - axis];
    Dim& size = shape[2 + axis] = has_size ? list_attribute(op, "scale", 2, 0)[axis] : rest - border[3 - axis];
    op.require(op.at_most(0, size) && op.at_most(size, rest), "the crop does not fit in axis {}", 2 + axis);
  }
  return op.map(x.type, shape, [&](const Index& i) { return x({i[0], i[1], i[2] + border[1], i[3] + border[0]}); });
}

Outputs lower_image_scaler(Call& op) {
  const Value& x = op.input(0);
  require_rank(x, 4, "the input");
  const auto biases = op.find<std::vector<float>>("bias").value_or(std::vector<float>{});
  if (!biases.empty()) op.unify(x.shape[1], std::ssize(biases), "the numbers of channels and of biases");
  const Value bias = op.constant(std::make_shared<const ir::Constant>(
      DataType::kFloat32, std::vector<int64_t>{std::ssize(biases)}, std::as_bytes(std::span(biases))));
  return op.map(x.type, x.shape, [&](const Index& i) {
    const Expr scaled = x(i) * op.real("scale", 1);
    return biases.empty() ? scaled : scaled + cast(bias({i[1]}), scaled.type());
  });
}

}  // namespace

Operators crop_scale_operators() {
  return {
      {"CenterCropPad", 18, kAnyType, Signature(2, 1, "axes"), lower_center_crop_pad},
      {"Crop", 1, kFloats, Signature(1, 1, "border scale"), lower_crop},
      {"ImageScaler", 1, kFloats, Signature(1, 1, "bias scale"), lower_image_scaler},
  };
}

}  // namespace pumice::ops
