#include "passes/channels_last.h"

#include <algorithm>
#include <utility>

#include "base/numbers.h"
#include "ir/rewrite.h"
#include "kernels/gemm/strategy.h"

namespace pumice::passes {

using namespace ir;

void copy_channels_last(Graph& graph, Node& node, const Expr& load, Index reduced) {
  Contract& contract = *node.as<Contract>();
  const Dim channel = reduced.back();
  const auto channels = extents_of({channel})[0].constant();
  const auto at = std::ranges::find(load.dims(), channel);
  const bool only_pads =
      contract.lhs == load || (contract.lhs.op() == Op::kBranch && contract.lhs.operands()[1] == load &&
                               contract.lhs.operands()[2].is_constant(0));
  // Whatever a padded channel of integers turns into, it is finite, and the weights there are 0.
  const bool only_decodes = is_integer(load.type()) && is_integer(contract.lhs.type()) &&
                            std::ranges::none_of(loads_in({contract.lhs}), [&](const Expr& other) {
                              return other != load && other.depends_on(channel);
                            });
  const auto moves_with_channel = [&](const Dim& coordinate) { return coordinate.depends_on(channel); };
  if (channel == 0 || !channels || at == load.dims().end() || !(only_pads || only_decodes) ||
      std::ranges::count_if(load.dims(), moves_with_channel) != 1)
    return;
  const auto axis = static_cast<int>(at - load.dims().begin());

  Shape shape = graph.tensors[load.id()].shape;
  // Fewer than the loop covers, if a Concat has added channels of zeros.
  const Dim stored_channels = min(shape[axis], *channels);
  shape[axis] = round_up(*channels, kernels::gemm::k_alignment(contract));
  const Index index = variables_over(shape);
  const TensorId copy =
      graph.add_map(graph.tensors[load.id()].type, shape,
                    branch(below(index[axis], stored_channels), graph.load(load.id(), index), 0), node.origins);
  Tensor& tensor = graph.tensors[copy];
  if (contract.half_operands) tensor.storage = DataType::kFloat16;
  tensor.narrowings = node.narrowings;
  std::rotate(tensor.axis_order.begin() + axis, tensor.axis_order.begin() + axis + 1, tensor.axis_order.end());
  graph.nodes.back().kept = select(index, tensor.axis_order);

  reduced.back() = Dim::variable(channel.as_atom()->id, shape[axis]);
  Rewriter widen({channel}, {reduced.back()});
  contract.lhs = widen(replace(contract.lhs, load, graph.load(copy, load.dims())));
  contract.rhs = branch(below(reduced.back(), *channels), widen(contract.rhs), 0);
  node.reduced = std::move(reduced);
}

}  // namespace pumice::passes
