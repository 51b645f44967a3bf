// GroupNorm and InstanceNorm have few rows, each a large part of an image. One workgroup for each row would leave most
// of the GPU idle, and with channels last it would use a few bytes of each cache line. So such a norm becomes three
// nodes, which together read the image twice and write it once:
//
// 1. The sum and the squared deviations of each part of each channel. It walks memory in order, in any layout.
// 2. Those of each row, by the formula of Chan, Golub and LeVeque, "Algorithms for Computing the Sample Variance"
// (1983).
// 3. A formula for each element, which fuses with the gain, the bias and the activation that follow.
//
// That takes two passes. Between them the first two nodes are one, which the passes for precision know as a norm.
#include <algorithm>
#include <optional>
#include <ranges>
#include <utility>

#include "hardware/architecture.h"
#include "ir/rewrite.h"
#include "ir/strides.h"
#include "passes/edits.h"
#include "passes/norms/moments.h"
#include "passes/passes.h"

namespace pumice::passes {
namespace {

using namespace ir;

Dim points_of(const Index& loops) { return element_count(extents_of(loops)); }

bool spreads(const Node& node) { return node.as<Reduce>() && node.as<Reduce>()->spreads; }

// Fusion may have numbered a node's variables anew.
int first_unused_variable(const Node& node) {
  int first = 0;
  for (const Dim& loop : without_constants(join(node.kept, node.reduced)))
    first = std::max(first, loop.as_atom()->id + 1);
  return first;
}

bool depends_on_any(const auto& part, const Index& loops) {
  return std::ranges::any_of(loops, [&](const Dim& loop) { return part.depends_on(loop); });
}

// The sizes of the axes that each row covers whole: an image's height and width. A reshape may have hidden them from
// the norm's own loops.
Shape whole_axes(const Graph& graph, const Node& norm, const Expr& element) {
  const std::vector<Expr> loads = loads_in({element});
  if (loads.empty()) return {};
  const Expr load = std::ranges::max(loads, {}, loops_that_move);
  Shape sizes;
  for (size_t axis = 0; axis < load.dims().size(); ++axis) {
    if (depends_on_any(load.dims()[axis], norm.reduced) && !depends_on_any(load.dims()[axis], norm.kept))
      sizes.push_back(graph.tensors[load.id()].shape[axis]);
  }
  return sizes;
}

// The kept loops that lead to other elements.
Index rows_of(const Node& norm, const Expr& element) {
  Index rows = norm.kept;
  std::erase_if(rows, [&](const Dim& loop) { return !element.depends_on(loop); });
  return rows;
}

bool is_large_norm(const Graph& graph, const Node& norm, Symbols& symbols, const Architecture::LongRows& tuning) {
  if (!has_only_moments(norm)) return false;
  const Expr element = Moments::match(norm).value().element;
  const Dim length = points_of(norm.reduced);
  const bool is_image = whole_axes(graph, norm, element).size() > 1;
  // An image of free size counts as large, since a guard for each layer's size would make many programs.
  if (is_image && !length.constant()) return true;
  const auto [min_length, max_rows] = is_image ? tuning.image_norms : tuning.several_reductions;
  return symbols.holds(less_equal(Expr::size(min_length), Expr::size(length)) &
                       less_equal(Expr::size(points_of(rows_of(norm, element))), Expr::size(max_rows)));
}

// Binds the norm's loops to the element of its output at `index`, if each coordinate counts through some of them.
std::optional<Rewriter> loops_at(const Node& norm, const Index& index) {
  Rewriter rewriter;
  for (size_t axis = 0; axis < index.size(); ++axis) {
    Index loops = join(norm.kept, norm.reduced);
    std::erase_if(loops, [&](const Dim& loop) { return !norm.position[axis].depends_on(loop); });
    if (flatten(loops, extents_of(loops)) != norm.position[axis]) return std::nullopt;
    rewriter.bind_flat(loops, index[axis]);
  }
  return rewriter;
}

// Appends a node that stores what is the same all along a row, such as its mean and its gain, and one that applies it.
void separate_statistics(Graph& graph, const Node& norm) {
  const std::vector<Expr> shared = certain_parts({norm.value}, [&](const Expr& part) {
    return part.type() == DataType::kFloat32 && !depends_on_any(part, norm.reduced) &&
           std::ranges::count(parts_of({part}), Op::kResult, &Expr::op) != 0;
  });
  Node statistics = norm;
  const Dim which = Dim::variable(first_unused_variable(norm), std::ssize(shared));
  statistics.as<Reduce>()->spreads = false;
  statistics.kept = statistics.position = join({which}, norm.kept);
  statistics.output = graph.add_tensor(DataType::kFloat32, extents_of(statistics.kept));
  graph.tensors[statistics.output].why_wide = "it is a norm's statistic";

  Node formula = norm;
  for (int64_t number = 0; const Expr& part : shared) {
    statistics.value = number == 0 ? part : where(below(which, number), statistics.value, part);
    formula.value = replace(formula.value, part, graph.load(statistics.output, join({number++}, norm.kept)));
  }
  formula.reduced.clear();
  formula.primitive = Map{truth(true)};
  formula.kept = join(norm.kept, norm.reduced);
  const Index index = variables_over(graph.tensors[norm.output].shape);
  if (auto loops = loops_at(norm, index)) {
    formula.primitive = Map{};
    formula.value = (*loops)(formula.value);
    formula.kept = formula.position = index;
  }
  graph.nodes.push_back(std::move(statistics));
  graph.nodes.push_back(std::move(formula));
}

// A node stores one value, so the two floats of a part travel as one uint64.
Expr pair_of(const Expr& first, const Expr& second) {
  const auto bits = [](const Expr& value) { return cast(bit_cast(value, DataType::kUint32), DataType::kUint64); };
  return bits(first) | bits(second) << 32;
}

Expr from_pair(const Expr& pair, int which) {
  return bit_cast(cast(pair >> 32 * which, DataType::kUint32), DataType::kFloat32);
}

// Appends a node for the parts of the rows, and `statistics` as it is with those for its elements.
void reduce_in_parts(Graph& graph, Node statistics, const Architecture::LongRows& tuning) {
  const auto [element, centre] = Moments::match(statistics).value();
  const Index rows = rows_of(statistics, element);
  const Dim length = points_of(statistics.reduced);
  const Dim image = element_count(whole_axes(graph, statistics, element));
  const auto whole_images = image == 1 ? std::nullopt : exact_div(length, image);
  const Dim channels = whole_images.value_or(1);
  const Dim pixels = whole_images ? image : length;

  const Dim wanted_parts = ceil_div(tuning.wanted_norm_parts, max(points_of(rows) * channels, 1));
  const Dim part_length =
      max(ceil_div(ceil_div(pixels, wanted_parts), tuning.part_alignment), 1) * tuning.part_alignment;
  const Index own =
      variables_over({channels, ceil_div(pixels, part_length), part_length, pixels}, first_unused_variable(statistics));
  const Dim pixel = own[1] * part_length + own[2];
  const Expr inside = below(pixel, pixels);
  // In two steps, since the index algebra knows the bound of a variable better than that of a minimum.
  const Expr in_channel = Rewriter().bind_flat(statistics.reduced, own[0] * pixels + own[3])(element);
  const Expr x = Rewriter({own[3]}, {min(pixel, pixels - 1)})(in_channel);
  const auto real = [](const Dim& size) { return cast(Expr::size(size), DataType::kFloat32); };
  const auto result = [](int number) { return Expr::result(number, DataType::kFloat32); };
  const Expr count = real(min(part_length, pixels - own[1] * part_length));

  // The second node takes each sum for a mean over a whole part. That keeps its results in the proportion to its own
  // loops that the kernel's check of a large mean expects.
  const Expr deviation = x - result(0) / count;
  Node parts{
      .origins = statistics.origins,
      .kept = join(rows, slice(own, 0, 2)),
      .reduced = {own[2]},
      .primitive = Reduce{{{Op::kAdd, where(inside, x, 0)}, {Op::kAdd, where(inside, deviation * deviation, 0)}}},
      .value = pair_of(result(0), result(1)),
      .loop = statistics.loop};
  // The groups and their channels become one loop again, so that vectors can run along it.
  const size_t images = std::max<size_t>(rows.size(), 1) - 1;
  const std::vector<Index> loops{slice(rows, 0, images), join(slice(rows, images), {own[0]}), {own[1]}};
  Index index;
  for (const Index& merged : loops) index.push_back(flatten(merged, extents_of(merged)));
  merge_loops(parts, loops, {parts.reduced});
  parts.position = parts.kept;
  parts.output = graph.add_tensor(DataType::kUint64, extents_of(parts.kept));
  const Expr pair = graph.load(parts.output, index);
  graph.nodes.push_back(std::move(parts));

  const Expr scale = real(part_length);
  Rewriter unscaled(
      [&](const Expr& part) { return part.op() == Op::kResult ? std::optional(part * scale) : std::nullopt; });
  const Expr shift = from_pair(pair, 0) / count - unscaled(centre);
  statistics.reduced = slice(own, 0, 2);
  statistics.primitive = Reduce{
      {{Op::kAdd, from_pair(pair, 0) / scale}, {Op::kAdd, (from_pair(pair, 1) + count * shift * shift) / scale}}};
  statistics.value = unscaled(statistics.value);
  graph.nodes.push_back(std::move(statistics));
}

}  // namespace

void separate_large_norms(Graph& graph, Symbols& symbols, const DeviceProfile& profile) {
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (spreads(node) && is_large_norm(graph, node, symbols, profile.architecture->long_rows)) {
      separate_statistics(graph, node);
    } else {
      graph.nodes.push_back(std::move(node));
    }
  }
}

void split_large_norms(Graph& graph, Symbols& symbols, const DeviceProfile& profile) {
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (!spreads(node) && is_large_norm(graph, node, symbols, profile.architecture->long_rows)) {
      reduce_in_parts(graph, std::move(node), profile.architecture->long_rows);
    } else {
      graph.nodes.push_back(std::move(node));
    }
  }
}

}  // namespace pumice::passes
