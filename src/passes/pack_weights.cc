// A packed weight depends on the weight, its role and the device, and never on a free size. So every tile size of
// every program reads the same copy.
#include <algorithm>
#include <utility>

#include "base/numbers.h"
#include "ir/rewrite.h"
#include "passes/analysis.h"
#include "passes/passes.h"

namespace pumice::passes {

using namespace ir;

namespace {

// Biases and norm parameters are smaller than this, and keep their precision.
constexpr int64_t kLargeWeightElements = 1 << 16;

class Packer {
 public:
  Packer(Graph& graph, const DeviceProfile& profile, bool half_precision)
      : graph_(graph), profile_(profile), half_precision_(half_precision) {}

  void place(Node node) {
    if (!graph_.tensors[node.output].is_known()) {
      if (auto* contract = node.as<Contract>(); contract && is_weight(node, contract->rhs))
        pack_operand(node, *contract);
      Rewriter repack([&](const Expr& part) { return part.op() == Op::kLoad ? repacked(node, part) : std::nullopt; });
      node.rewrite(repack);
    }
    graph_.nodes.push_back(std::move(node));
  }

 private:
  bool is_weight(const Node& node, const Expr& operand) const {
    const std::vector<Expr> loads = loads_in({operand});
    const auto is_known = [&](const Expr& load) { return graph_.tensors[load.id()].is_known(); };
    return !loads.empty() && std::ranges::all_of(loads, is_known) && !operand.dependence().symbols &&
           is_static(extents_of({node.kept[0], node.kept[2], node.reduced[0]}));
  }

  // For the matrix units: [batch, column tile, depth tile, column, depth], each tile one contiguous fragment. For the
  // plain core: the same with tiles of one depth, so that a vector holds neighbouring columns.
  void pack_operand(const Node& node, Contract& contract) {
    const Dim& batch = node.kept[0];
    const Dim& column = node.kept[2];
    const Dim& depth = node.reduced[0];
    const Shape sizes = extents_of({batch, column, depth});
    const bool for_matrix_units = contract.half_operands && profile_.matrix;
    const int tile_columns = for_matrix_units ? profile_.matrix->columns : sizes[1].offset() >= 32 ? 32 : 4;
    const int tile_depth = for_matrix_units ? profile_.matrix->depth : 1;

    const Shape shape{sizes[0], ceil_div(sizes[1], tile_columns), ceil_div(sizes[2], tile_depth), tile_columns,
                      tile_depth};
    const Index i = variables_over(shape);
    const Index source{i[0], i[1] * tile_columns + i[3], i[2] * tile_depth + i[4]};
    const Expr value = branch(below(source[1], sizes[1]) & below(source[2], sizes[2]),
                              Rewriter({batch, column, depth}, source)(contract.rhs), 0);
    const TensorId packed =
        add_folded(node, shape, value, contract.half_operands ? DataType::kFloat16 : DataType::kFloat32);
    contract.rhs = graph_.load(packed, {batch, floor_div(column, tile_columns), floor_div(depth, tile_depth),
                                        mod(column, tile_columns), mod(depth, tile_depth)});
    contract.packed_rhs = true;
  }

  // An embedding table is narrowed. A depthwise filter is turned so that the innermost loop walks it in order.
  std::optional<Expr> repacked(const Node& node, const Expr& load) {
    const Tensor source = graph_.tensors[load.id()];
    if (source.role != Role::kConstant) return std::nullopt;
    const bool narrows = half_precision_ && source.type == DataType::kFloat32 && !source.contents->exceeds_half() &&
                         element_count(source.shape).offset() >= kLargeWeightElements;

    std::vector<int> order = source.axis_order;
    const auto innermost =
        std::find_if(node.kept.rbegin(), node.kept.rend(), [](const Dim& loop) { return loop != 0; });
    if (node.as<Reduce>() && innermost != node.kept.rend() &&
        std::ranges::any_of(node.loads(), [&](const Expr& other) { return is_windowed(other, node); })) {
      std::ranges::stable_partition(order, [&](int axis) { return !load.dims()[axis].depends_on(*innermost); });
    }
    if (!narrows && order == source.axis_order) return std::nullopt;

    const TensorId copy = add_folded(node, source.shape, graph_.load(load.id(), variables_over(source.shape)),
                                     narrows ? DataType::kFloat16 : source.type);
    graph_.tensors[copy].type = source.type;
    graph_.tensors[copy].axis_order = order;
    return graph_.load(copy, load.dims());
  }

  TensorId add_folded(const Node& reader, const Shape& shape, const Expr& value, DataType storage) {
    const TensorId id = graph_.add_map(storage, shape, value, reader.origins);
    graph_.tensors[id].role = Role::kFolded;
    return id;
  }

  Graph& graph_;
  const DeviceProfile& profile_;
  bool half_precision_;
};

}  // namespace

void pack_weights(Graph& graph, const DeviceProfile& profile, bool half_precision) {
  Packer packer(graph, profile, half_precision);
  for (Node& node : std::exchange(graph.nodes, {})) packer.place(std::move(node));
}

}  // namespace pumice::passes
