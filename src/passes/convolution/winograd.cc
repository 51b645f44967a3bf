#include "passes/convolution/winograd.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "ir/loops.h"
#include "ir/rewrite.h"
#include "passes/convolution/toom_cook.h"

namespace pumice::passes {

using namespace ir;

namespace {

// Of fp32's 24 bits, how many an output may lose to the rest of its tile. With halves as operands, 11 were all it had.
constexpr int kMostLostBits = 8;
constexpr int kMostLostBitsOfHalves = 12;

// Padding, as a load that is always made. Behind branches, a thread's many loads would not be in flight together.
Expr without_branch(const Graph& graph, const Expr& padded) {
  if (padded.op() != Op::kBranch || padded.operands()[1].op() != Op::kLoad || !padded.operands()[2].constant())
    return padded;
  const Expr& load = padded.operands()[1];
  const Shape& shape = graph.tensors[load.id()].shape;
  Index index = load.dims();
  for (size_t axis = 0; axis < index.size(); ++axis) {
    if (index[axis].dependence().device || !proves_at_most(1, shape[axis])) return padded;
    index[axis] = min(max(index[axis], 0), shape[axis] - 1);
  }
  return where(padded.operands()[0], graph.load(load.id(), index), padded.operands()[2]);
}

class Builder {
 public:
  Builder(Graph& graph, const Node& node, const Winograd& plan)
      : graph_(graph),
        node_(node),
        contract_(*node.as<Contract>()),
        plan_(plan),
        old_(plan.loops),
        matrices_(plan.tile),
        side_(std::ssize(matrices_.input)),
        bands_(plan.bands(plan.tiles())),
        band_length_(plan.band_length(plan.tiles())) {}

  void build() {
    const TensorId weights = transform_weights();
    // A loop begins with a barrier. So even one of a single band keeps the next convolution's weights from being
    // transformed, and taking up memory, at the start of the run.
    if (bands_ != 1 || !plan_.folds_weights) {
      loop_ = static_cast<int>(graph_.loops.size());
      graph_.loops.push_back({bands_});
    }
    transform_outputs(multiply(transform_inputs(), weights));
  }

 private:
  // Where a tile of the current band lies.
  struct Tile {
    Dim image;
    Index corner;
    Expr exists;  // The last band may have room for more. Those repeat the last tile.
  };

  Tile locate(const Dim& in_band) const {
    const Dim number = bands_ == 1 ? in_band : Dim::iteration() * band_length_ + in_band;
    const bool fills_bands = bands_ * band_length_ == plan_.tiles();
    const Index at = unflatten(fills_bands ? number : min(number, plan_.tiles() - 1), plan_.tile_grid());
    return {at[0], {at[1] * plan_.tile, at[2] * plan_.tile}, fills_bands ? truth(true) : below(number, plan_.tiles())};
  }

  // The loops of a Transform over `tiles`, and the index among those.
  static std::pair<TransformLoops, Index> loops_for(const Transform::Matrix& matrix, const Shape& tiles) {
    const Dim size = std::ssize(matrix);
    const Dim source_size = std::ssize(matrix[0]);
    const Index all = variables_over({element_count(tiles), size, size, source_size, source_size});
    return {{all[0], all[1], all[2], all[3], all[4]}, unflatten(all[0], tiles)};
  }

  Node& add(Primitive primitive, TensorId output, Index position, const Expr& value) {
    return graph_.nodes.emplace_back(Node{.origins = node_.origins,
                                          .primitive = std::move(primitive),
                                          .output = output,
                                          .position = std::move(position),
                                          .value = value,
                                          .loop = loop_});
  }

  // The result has an axis for the points, and then those of `tiles`.
  TensorId add_transform(const Transform::Matrix& matrix, const Shape& tiles, const Expr& element) {
    const auto [loops, at] = loops_for(matrix, tiles);
    const TensorId output = graph_.add_tensor(DataType::kFloat32, join({plan_.points()}, tiles));
    loops.assign_to(
        add(Transform{matrix, element}, output, join({loops.row * side_ + loops.column}, at), Transform::result()));
    return output;
  }

  // Filters come last. A GEMM reads an rhs that is not packed nearly twice as fast that way.
  TensorId transform_weights() {
    const Shape tiles{plan_.groups(), plan_.channels(), plan_.filters()};
    const auto [loops, at] = loops_for(matrices_.filter, tiles);
    Rewriter source(old_.tap, {loops.source_row, loops.source_column});
    source.bind_flat(old_.groups, at[0]).bind_flat(old_.channels, at[1]).bind_flat(old_.filters, at[2]);
    const TensorId weights = add_transform(matrices_.filter, tiles, source(contract_.rhs));
    if (plan_.folds_weights) graph_.tensors[weights].role = Role::kFolded;
    return weights;
  }

  TensorId transform_inputs() {
    const Shape tiles{plan_.groups(), band_length_, plan_.channels()};
    const auto [loops, at] = loops_for(matrices_.input, tiles);
    const Tile tile = locate(at[1]);
    // In the padded input. A tile that overhangs even that reads zeros there.
    Index pixel{tile.corner[0] + loops.source_row, tile.corner[1] + loops.source_column};
    Expr inside = truth(true);
    for (const int axis : {0, 1}) {
      const Dim padded_size = extent_of(old_.pixel[axis]) + kTaps - 1;
      inside = inside & below(pixel[axis], padded_size);
      pixel[axis] = min(pixel[axis], padded_size - 1);
    }
    Rewriter source(join(old_.pixel, old_.tap), join(pixel, {0, 0}));
    source.bind_flat(old_.groups, at[0]).bind_flat(old_.images, tile.image).bind_flat(old_.channels, at[2]);
    return add_transform(matrices_.input, tiles, where(inside, without_branch(graph_, source(contract_.lhs)), 0));
  }

  TensorId multiply(TensorId inputs, TensorId weights) {
    const Shape shape{plan_.points(), plan_.groups(), band_length_, plan_.filters()};
    const Index i = variables_over(join(shape, {plan_.channels()}));
    const Contract product{graph_.load(inputs, {i[0], i[1], i[2], i[4]}),
                           graph_.load(weights, {i[0], i[1], i[4], i[3]})};
    Node& node = add(product, graph_.add_tensor(DataType::kFloat32, shape), slice(i, 0, 4), product.result());
    node.kept = slice(i, 0, 4);
    node.reduced = slice(i, 4);
    return node.output;
  }

  void transform_outputs(TensorId products) {
    const auto [loops, at] = loops_for(matrices_.output, {plan_.groups(), band_length_, plan_.filters()});
    const Tile tile = locate(at[1]);
    const auto at_pixel = [&, index = at](const Index& pixel) {
      Rewriter loop(old_.pixel, pixel);
      loop.bind_flat(old_.groups, index[0]).bind_flat(old_.images, tile.image).bind_flat(old_.filters, index[2]);
      return loop;
    };
    const Index pixel{tile.corner[0] + loops.row, tile.corner[1] + loops.column};
    const Shape image = extents_of(old_.pixel);
    const Index clamped{min(pixel[0], image[0] - 1), min(pixel[1], image[1] - 1)};

    const Transform transform{
        .matrix = matrices_.output,
        .element = graph_.load(products, join({loops.source_row * side_ + loops.source_column}, at)),
        .condition = tile.exists & below(pixel[0], image[0]) & below(pixel[1], image[1]),
        .direct_sum = direct_sum(at_pixel(clamped), loops)};
    loops.assign_to(add(transform, node_.output, at_pixel(pixel)(node_.position), at_pixel(clamped)(node_.value)));
  }

  // A step takes all the taps of two channels. That is nearly always enough to show how large the terms are.
  Transform::DirectSum direct_sum(const Rewriter& at_output, const TransformLoops& loops) const {
    const int64_t channels = std::gcd(plan_.channels(), int64_t{2});
    Transform::DirectSum sum{.step = Dim::variable(loops.source_column.as_atom()->id + 1, plan_.channels() / channels),
                             .max_lost_bits = contract_.half_operands ? kMostLostBitsOfHalves : kMostLostBits};
    for (int channel = 0; channel < channels; ++channel) {
      for (int tap = 0; tap < kTaps * kTaps; ++tap) {
        Rewriter at = at_output;
        at.bind_flat(old_.tap, tap).bind_flat(old_.channels, sum.step * channels + channel);
        sum.terms.push_back(without_branch(graph_, at(contract_.lhs)) * at(contract_.rhs));
      }
    }
    return sum;
  }

  Graph& graph_;
  const Node& node_;
  const Contract& contract_;
  const Winograd& plan_;
  const Convolution& old_;  // The loops of `node_`.
  WinogradMatrices matrices_;
  Dim side_;  // Of a transformed tile.
  Dim bands_;
  Dim band_length_;
  int loop_ = -1;
};

}  // namespace

int64_t Winograd::weight_bytes() const {
  return points() * groups() * filters() * channels() * byte_size(DataType::kFloat32);
}

int64_t Winograd::tile_bytes() const {
  return points() * groups() * (filters() + channels()) * byte_size(DataType::kFloat32);
}

Shape Winograd::tile_grid() const {
  return {count_of(loops.images), ceil_div(extent_of(loops.pixel[0]), tile), ceil_div(extent_of(loops.pixel[1]), tile)};
}

Dim Winograd::bands(const Dim& count) const {
  return max(ceil_div(count, std::max<int64_t>(max_band_bytes / tile_bytes(), 1)), 1);
}

Dim Winograd::band_length(const Dim& count) const { return ceil_div(count, bands(count)); }

void add_winograd(Graph& graph, const Node& node, const Winograd& plan) { Builder(graph, node, plan).build(); }

}  // namespace pumice::passes
