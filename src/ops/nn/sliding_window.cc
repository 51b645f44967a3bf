#include "ops/nn/sliding_window.h"

#include <algorithm>

#include "ops/lowering/checks.h"

namespace pumice::ops {

Window::Window(Call& op, const Shape& input, const Shape& kernel, Overhang overhang) {
  const size_t rank = input.size();
  op.require(kernel.size() == rank, "the kernel has {} spatial axes and the input {}", kernel.size(), rank);
  const auto strides = list_attribute(op, "strides", rank, 1);
  const auto dilations = list_attribute(op, "dilations", rank, 1);
  const auto pads = list_attribute(op, "pads", 2 * rank, 0);
  const std::string mode = op.text("auto_pad", "NOTSET");
  const bool same = mode == "SAME_UPPER" || mode == "SAME_LOWER";
  const bool explicit_pads = mode == "NOTSET" || mode.empty();
  op.require(same || explicit_pads || mode == "VALID", "auto_pad '{}' is unknown", mode);
  const bool ceil_mode = op.flag("ceil_mode") && !same;

  for (size_t i = 0; i < rank; ++i) {
    op.require(op.at_most(1, kernel[i]), "the kernel is empty");
    Axis& axis = axes_.emplace_back(
        Axis{.input = input[i], .kernel = kernel[i], .stride = strides[i], .dilation = dilations[i]});
    const Dim reach = (kernel[i] - 1) * axis.dilation + 1;
    bool rounds_up = ceil_mode;
    if (same) {
      axis.output = ceil_div(axis.input, axis.stride);
      const Dim padding = max((axis.output - 1) * axis.stride + reach - axis.input, 0);
      axis.pad_before = mode == "SAME_UPPER" ? floor_div(padding, 2) : ceil_div(padding, 2);
      axis.pad_after = padding - axis.pad_before;
    } else {
      axis.pad_before = explicit_pads ? pads[i] : 0;
      axis.pad_after = explicit_pads ? pads[rank + i] : 0;
      const Dim travel = axis.input + axis.pad_before + axis.pad_after - reach;
      rounds_up = ceil_mode || !op.at_most(0, travel);
      axis.output = (rounds_up ? ceil_div(travel, axis.stride) : floor_div(travel, axis.stride)) + 1;
      op.require(!rounds_up || (overhang == Overhang::kCutShort && op.at_most(0, axis.output)),
                 "a window of {} does not fit in a padded size of {}", op.value_of(reach), op.value_of(travel + reach));
      // ONNX drops a last window that would start in the padding at the end.
      if (ceil_mode) axis.output = min(axis.output, ceil_div(axis.input + axis.pad_before, axis.stride));
      axis.output = rounds_up && !op.at_most(1, axis.output) ? 0 : max(axis.output, 1);
    }
    axis.may_overrun = rounds_up || axis.pad_after != 0;
  }
}

Shape Window::output_shape() const {
  Shape shape;
  for (const Axis& axis : axes_) shape.push_back(axis.output);
  return shape;
}

Index Window::source(const Index& output, const Index& tap) const {
  Index index;
  for (size_t i = 0; i < axes_.size(); ++i) {
    index.push_back(output[i] * axes_[i].stride + tap[i] * axes_[i].dilation - axes_[i].pad_before);
  }
  return index;
}

Expr Window::is_in_input(const Index& source) const {
  Expr inside = ir::truth(true);
  for (size_t i = 0; i < axes_.size(); ++i) {
    inside = inside & !below(source[i], 0);
    if (axes_[i].may_overrun) inside = inside & below(source[i], axes_[i].input);
  }
  return inside;
}

Expr Window::is_in_padded_input(const Index& source) const {
  Expr inside = ir::truth(true);
  for (size_t i = 0; i < axes_.size(); ++i) inside = inside & below(source[i], axes_[i].input + axes_[i].pad_after);
  return inside;
}

// Without dilation, only every stride-th tap can land on a given input pixel. With it, all taps are tried.
Shape Window::most_covers() const {
  Shape shape;
  for (const Axis& axis : axes_) shape.push_back(axis.dilation == 1 ? ceil_div(axis.kernel, axis.stride) : axis.kernel);
  return shape;
}

Window::Cover Window::cover(const Index& input, const Index& attempt) const {
  Cover cover{.exists = ir::truth(true)};
  for (size_t i = 0; i < axes_.size(); ++i) {
    const Axis& axis = axes_[i];
    const Dim padded = input[i] + axis.pad_before;
    if (axis.dilation == 1) {
      cover.tap.push_back(mod(padded, axis.stride) + attempt[i] * axis.stride);
      cover.output.push_back(floor_div(padded, axis.stride) - attempt[i]);
      cover.exists = cover.exists & below(cover.tap[i], axis.kernel);
    } else {
      const Dim start = padded - attempt[i] * axis.dilation;
      cover.tap.push_back(attempt[i]);
      cover.output.push_back(floor_div(start, axis.stride));
      cover.exists = cover.exists & below(mod(start, axis.stride), 1);
    }
    cover.exists = cover.exists & within(cover.output[i], axis.output);
  }
  return cover;
}

}  // namespace pumice::ops
