// RoiAlign and MaxRoiPool, which divide each region of interest into a grid of bins, and pool each bin.
//
// The size of a bin depends on its region, which is data, but the host must know the length of a loop. So a first node
// measures the largest bin, and the pooling follows in the next stage.
#include <array>

#include "ops/lowering/checks.h"
#include "ops/lowering/node_builder.h"
#include "ops/lowering/operator.h"
#include "ops/lowering/scalar_functions.h"
#include "ops/vision/interpolation.h"

namespace pumice::ops {
namespace {

// Where a region starts, and the size of each of its bins, along one axis. Axis 0 is the height, and 1 the width.
struct Bins {
  Expr start;
  Expr size;
};

Shape pooled_shape(const Call& op) {
  if (op.node().attributes.contains("pooled_shape")) {
    const auto sizes = list_attribute(op, "pooled_shape", 2, 1);
    return {sizes[0], sizes[1]};
  }
  return {count_attribute(op, "output_height", 1), count_attribute(op, "output_width", 1)};
}

// RoiAlign's bins.
Bins aligned_bins(const Call& op, const Dim& region, int axis) {
  const std::string mode = op.text("coordinate_transformation_mode", "output_half_pixel");
  op.require(mode == "half_pixel" || mode == "output_half_pixel", "coordinate_transformation_mode '{}' is unknown",
             mode);
  const auto corner = [&](int first) {
    return op.input(1)({region, first + 1 - axis}) * op.real("spatial_scale", 1) - (mode == "half_pixel" ? 0.5 : 0);
  };
  const Expr length = mode == "half_pixel" ? corner(2) - corner(0) : maximum(corner(2) - corner(0), 1);
  return {corner(0), divide_exactly(length, size_as(pooled_shape(op)[axis], length.type()))};
}

// MaxRoiPool's bins. It first rounds the region's corners to whole pixels.
Bins whole_pixel_bins(const Call& op, const Dim& region, int axis) {
  const auto corner = [&](int first) {
    const Expr at = op.input(1)({region, first + 1 - axis}) * op.real("spatial_scale", 1);
    return where(less(at, 0), round_up(at - 0.5), round_down(at + 0.5));
  };
  const Expr length = maximum(corner(3) - corner(1) + 1, 1);
  return {corner(1), length / size_as(pooled_shape(op)[axis], length.type())};
}

// The first node: the height and the width of the largest bin of any region, rounded up.
Lowering measure(Bins (*bins)(const Call&, const Dim&, int)) {
  return [=](Call& op) {
    NodeBuilder node(op);
    const Dim axis = node.keep(2);
    const Dim region = node.reduce(op.input(1).shape[0]);
    const Expr size = where(below(axis, 1), bins(op, region, 0).size, bins(op, region, 1).size);
    return node.store(DataType::kInt64, {axis}, node.combine(Op::kMax, Expr::size(to_index(round_up(size)))));
  };
}

// Replaces the operator by two internal nodes. The second keeps the operator's name, for error messages, and takes the
// first's result as an extra input.
Model measure_then_pool(const Call& op) {
  Node pool = op.node();
  pool.domain = kInternalDomain;
  Node first = pool;
  first.op += "Measure";
  first.part_of = describe(op.node());
  first.outputs[0] += "\nlargest bin";
  pool.inputs.push_back(first.outputs[0]);
  return {.nodes = {first, pool}};
}

Shape output_shape(Call& op, int64_t columns) {
  const Value& x = op.input(0);
  const Value& regions = op.input(1);
  require_rank(x, 4, "the input");
  require_rank(regions, 2, "rois");
  require_shape(op, regions, {regions.shape[0], columns}, "rois");
  op.require(op.at_most(1, x.shape[0]) || op.equals(regions.shape[0], 0), "the batch is empty");
  return join({regions.shape[0], x.shape[1]}, pooled_shape(op));
}

// A bin that covers no pixel gives 0, so an empty image gives all zeros.
bool has_empty_image(Call& op) { return !op.at_most(1, element_count(slice(op.input(0).shape, 2))); }
Value empty_bins(Call& op, const Shape& shape) {
  return op.map(op.input(0).type, shape, [](const Index&) { return Expr(0); });
}

// One of the points at which RoiAlign samples a bin, along one axis.
struct Sample {
  Expr count;  // Of the samples in the bin.
  Expr exists;
  Expr is_inside;
  Taps taps;
};

Sample sample_of(Call& op, NodeBuilder& node, const Index& position, int axis) {
  const auto [start, size] = aligned_bins(op, position[0], axis);
  const DataType real = size.type();
  const Dim length = op.input(0).shape[2 + axis];
  const Expr bin_start = start + size_as(position[2 + axis], real) * size;
  const int64_t ratio = op.integer("sampling_ratio", 0);
  const Expr count = ratio > 0 ? size_as(ratio, real) : round_up(size);

  Expr number;
  if (ratio > 0) {
    number = size_as(node.reduce(ratio), real);
  } else {
    // A bin may be far larger than the image. Its samples are more than half a pixel apart, so about twice the image's
    // length of them can lie inside, and the loop starts just before the first that does.
    const Dim samples = min(max(op.host_sizes(3)[axis], 1), 2 * length + 10);
    const Expr skipped = clamp(round_down((-1 - bin_start) * count / size) - 2, 0, count - 1);
    number = skipped + size_as(node.reduce(samples), real);
  }
  const Expr at = bin_start + divide_exactly((number + 0.5) * size, count);
  return {count, ratio > 0 ? ir::truth(true) : less(0, count) & less(number, count),
          less_equal(-1, at) & less_equal(at, size_as(length, real)),
          linear_taps(split(clamp(at, 0, size_as(length - 1, real)), real))};
}

Outputs pool_aligned(Call& op) {
  const Value& x = op.input(0);
  const std::string mode = op.text("mode", "avg");
  op.require(mode == "avg" || mode == "max", "mode is '{}', not 'avg' or 'max'", mode);
  NodeBuilder node(op);
  const Index i = node.keep(output_shape(op, 4));
  const Dim image = checked_position(op, op.input(2)({i[0]}), x.shape[0], "batch_indices");
  const Sample row = sample_of(op, node, i, 0);
  const Sample column = sample_of(op, node, i, 1);
  const auto read = [&](const Index& at) {
    return x({image, i[1], clamp(at[0], x.shape[2]), clamp(at[1], x.shape[3])});
  };
  const Expr exists = row.exists & column.exists;
  const Expr is_inside = row.is_inside & column.is_inside;
  const Expr has_samples = less(0, row.count) & less(0, column.count);

  Expr pooled;
  if (mode == "avg") {
    const Expr sample = blend(std::array{row.taps, column.taps}, read);
    pooled = node.sum(branch(exists & is_inside, sample, 0)) / (row.count * column.count);
  } else {
    // In max mode, ONNX defines a sample as the largest of its four weighted corners, and not as their sum.
    Expr largest = lowest(x.type);
    for (const Tap& y : row.taps) {
      for (const Tap& z : column.taps)
        largest = maximum(largest, weighted(y.weight * z.weight, read({y.index, z.index})));
    }
    pooled = node.combine(Op::kMax, branch(exists, where(is_inside, largest, 0), lowest(x.type)));
  }
  return node.store(x.type, i, where(has_samples, pooled, 0));
}

Outputs lower_roi_align(Call& op) {
  const Shape shape = output_shape(op, 4);
  require_shape(op, op.input(2), {shape[0]}, "batch_indices");
  const int64_t ratio = op.integer("sampling_ratio", 0);
  op.require(ratio >= 0 && ratio <= INT32_MAX, "sampling_ratio is {}", ratio);
  if (has_empty_image(op)) return empty_bins(op, shape);
  return ratio > 0 ? pool_aligned(op) : measure_then_pool(op);
}

Outputs pool_whole_pixels(Call& op) {
  const Value& x = op.input(0);
  const Shape largest_bin = op.host_sizes(2);
  NodeBuilder node(op);
  const Index i = node.keep(output_shape(op, 5));
  const Expr image = op.input(1)({i[0], 0});
  Index source{checked_position(op, Expr::size(to_index(where(is_nan(image), -1, image))), x.shape[0], "rois"), i[1]};
  Expr is_in_bin = ir::truth(true);
  Expr has_pixels = ir::truth(true);
  for (const int axis : {0, 1}) {
    const auto [start, size] = whole_pixel_bins(op, i[0], axis);
    const Dim& length = x.shape[2 + axis];
    const Expr bin = size_as(i[2 + axis], size.type());
    const Dim first = min(max(to_index(round_down(bin * size) + start), 0), length);
    const Dim end = min(max(to_index(round_up((bin + 1) * size) + start), 0), length);
    // A bin's edges are rounded outwards, so it may cover one more pixel at each end than its size says.
    source.push_back(first + node.reduce(min(max(largest_bin[axis], 0) + 2, length)));
    is_in_bin = is_in_bin & below(source.back(), end);
    has_pixels = has_pixels & below(first, end);
  }
  const Expr largest = node.combine(Op::kMax, branch(is_in_bin, x(source), lowest(x.type)));
  return node.store(x.type, i, where(has_pixels, largest, 0));
}

Outputs lower_max_roi_pool(Call& op) {
  const Shape shape = output_shape(op, 5);
  if (has_empty_image(op)) return empty_bins(op, shape);
  return measure_then_pool(op);
}

}  // namespace

Operators roi_pooling_operators() {
  return {
      {"MaxRoiPool", 1, kFloats, Signature(2, 1, "pooled_shape spatial_scale"), lower_max_roi_pool},
      {"RoiAlign", 10, kFloats,
       Signature(3, 1, "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale"),
       lower_roi_align},
      {.name = "MaxRoiPoolMeasure", .types = kFloats, .lower = measure(whole_pixel_bins), .domain = kInternalDomain},
      {.name = "MaxRoiPool", .types = kFloats, .lower = pool_whole_pixels, .domain = kInternalDomain},
      {.name = "RoiAlignMeasure", .types = kFloats, .lower = measure(aligned_bins), .domain = kInternalDomain},
      {.name = "RoiAlign", .types = kFloats, .lower = pool_aligned, .domain = kInternalDomain},
  };
}

}  // namespace pumice::ops
