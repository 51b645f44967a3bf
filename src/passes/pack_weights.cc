// A packed weight depends on the weight, its role and the device, and never on a free size. So every tile size of
// every program reads the same copy.
#include <algorithm>
#include <utility>

#include "base/numbers.h"
#include "ir/rewrite.h"
#include "ir/strides.h"
#include "passes/analysis.h"
#include "passes/passes.h"
#include "passes/quantized.h"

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
      if (auto* contract = node.as<Contract>(); contract && is_packable(node, contract->rhs))
        pack_operand(node, *contract);
      Rewriter repack([&](const Expr& part) { return part.op() == Op::kLoad ? repacked(node, part) : std::nullopt; });
      node.rewrite(repack);
    }
    graph_.nodes.push_back(std::move(node));
  }

 private:
  bool is_packable(const Node& node, const Expr& operand) const {
    return is_weight(graph_, operand) && !is_quantized_weight(graph_, operand) &&
           is_static(extents_of({node.kept[0], node.kept[2], node.reduced[0]}));
  }

  // The digits of a column and of a depth, in the order that memory has them, outermost first.
  struct Digit {
    bool of_depth = false;
    int64_t place = 0;
    int64_t radix = 0;  // 0 for the first, which takes whatever is left.
  };
  std::vector<Digit> packed_order(const Contract& contract, int64_t columns) const {
    constexpr bool kColumn = false;
    constexpr bool kDepth = true;
    // The registers of glsl/contract_registers.glsl: which fragment, which thread, which of its eight halves.
    if (contract.half_operands && profile_.has_quads()) {
      return {{kColumn, 32},  {kDepth, 32},   {kColumn, 2, 2}, {kDepth, 4, 2}, {kColumn, 4, 8},
              {kDepth, 8, 4}, {kDepth, 2, 2}, {kColumn, 1, 2}, {kDepth, 1, 2}};
    }
    // Each fragment in one piece, whose lines are whole vectors.
    if (const auto matrix = contract.matrix_shape(profile_)) {
      const int depth = std::max(matrix->depth, 4);
      return {{kColumn, matrix->columns}, {kDepth, depth}, {kColumn, 1, matrix->columns}, {kDepth, 1, depth}};
    }
    // A vector holds neighbouring columns.
    const int64_t panel = columns >= 32 ? 32 : 4;
    return {{kColumn, panel}, {kDepth, 1}, {kColumn, 1, panel}};
  }

  void pack_operand(const Node& node, Contract& contract) {
    const Index loops{node.kept[0], node.kept[2], node.reduced[0]};
    const Shape sizes = extents_of(loops);
    Shape shape{sizes[0]};
    Index in_packed{loops[0]};
    Index source{variables_over(shape)[0], 0, 0};
    for (const auto& [of_depth, place, radix] : packed_order(contract, sizes[1].offset())) {
      const int axis = of_depth ? 2 : 1;
      const Dim digit = floor_div(loops[axis], place);
      in_packed.push_back(radix == 0 ? digit : mod(digit, radix));
      shape.push_back(radix == 0 ? ceil_div(sizes[axis], place) : radix);
      source[axis] = source[axis] + variables_over(shape).back() * place;
    }
    const Expr value =
        branch(below(source[1], sizes[1]) & below(source[2], sizes[2]), Rewriter(loops, source)(contract.rhs), 0);
    const DataType storage = contract.half_operands ? DataType::kFloat16 : value.type();
    contract.rhs = graph_.load(add_folded(node, shape, value, storage), in_packed);
    contract.packed_rhs = true;
  }

  // An embedding table is narrowed. A depthwise filter is turned so that the innermost loop walks it in order.
  std::optional<Expr> repacked(const Node& node, const Expr& load) {
    const Tensor source = graph_.tensors[load.id()];
    if (source.role != Role::kConstant) return std::nullopt;
    const bool narrows = half_precision_ && source.type == DataType::kFloat32 && !source.contents->exceeds_half() &&
                         element_count(source.shape).offset() >= kLargeWeightElements;

    std::vector<int> order = source.axis_order;
    const Dim fastest = innermost(node.kept);
    if (node.as<Reduce>() && fastest != 0 &&
        std::ranges::any_of(node.loads(), [&](const Expr& other) { return is_windowed(other, node); })) {
      std::ranges::stable_partition(order, [&](int axis) { return !load.dims()[axis].depends_on(fastest); });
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
