// Layouts follow from one rule: walk memory in order. A Contract's columns are its innermost loop, so convolutions
// store channels last, and everything that reads them inherits that.
#include <algorithm>
#include <utility>

#include "base/numbers.h"
#include "ir/rewrite.h"
#include "ir/strides.h"
#include "passes/analysis.h"
#include "passes/passes.h"

namespace pumice::passes {

using namespace ir;

namespace {

// The load that moves the most memory. Among equals, the one whose layout was chosen rather than given.
std::optional<Expr> main_load(const Graph& graph, const std::vector<Expr>& loads) {
  if (loads.empty()) return std::nullopt;
  return *std::ranges::max_element(loads, {}, [&](const Expr& load) {
    return std::pair(loops_that_move(load), graph.tensors[load.id()].role == Role::kIntermediate);
  });
}

// Variables that `offset` does not use keep their places.
void sort_by_stride(Index& variables, const Dim& offset) {
  Index moving = variables;
  std::erase_if(moving, [&](const Dim& variable) { return !offset.depends_on(variable); });
  std::ranges::stable_sort(moving, std::greater(),
                           [&](const Dim& variable) { return typical_stride(offset, variable); });
  auto next = moving.begin();
  for (Dim& variable : variables) {
    if (offset.depends_on(variable)) variable = *next++;
  }
}

// An axis goes where the innermost loop that moves it is. A loop that is split over axes runs through them in order.
std::vector<int> axis_order_following(const Index& loops, const Index& position) {
  std::vector<int> order = iota(position.size());
  std::ranges::stable_sort(order, {}, [&](int axis) {
    const auto moves = [&](const Dim& loop) { return position[axis].depends_on(loop); };
    const auto loop = std::find_if(loops.rbegin(), loops.rend(), moves);
    return std::pair(loops.rend() - loop, loop == loops.rend() ? 0 : -typical_period(position[axis], *loop));
  });
  return order;
}

bool has_free_layout(const Tensor& tensor) { return tensor.role == Role::kIntermediate && !tensor.in_place; }

class LayoutChooser {
 public:
  explicit LayoutChooser(Graph& graph) : graph_(graph) {}

  void place(Node node) {
    const Index loops = node.as<Contract>() ? order_product_loops(node) : order_loops(node);
    Tensor& output = graph_.tensors[node.output];
    if (has_free_layout(output)) output.axis_order = axis_order_following(loops, node.position);
    graph_.nodes.push_back(std::move(node));
  }

 private:
  Index order_loops(Node& node) const {
    Index loops = join(node.kept, node.reduced);
    const auto load = main_load(graph_, node.loads());
    if (node.as<Attention>() || node.as<Scan>() || node.as<Sort>() || !load) return loops;
    const Tensor& output = graph_.tensors[node.output];
    const Dim source = graph_.offset_of(*load);
    sort_by_stride(loops, source);
    sort_by_stride(node.reduced, source);
    sort_by_stride(node.kept, node.is_formula() && !has_free_layout(output) ? output.offset_of(node.position) : source);
    return loops;
  }

  Index order_product_loops(Node& node) {
    Contract& contract = *node.as<Contract>();
    if (is_weight(graph_, contract.lhs) && !is_weight(graph_, contract.rhs)) std::swap(contract.lhs, contract.rhs);
    if (const auto load = main_load(graph_, loads_in({contract.lhs}))) {
      const Index depth = node.reduced;
      sort_by_stride(node.reduced, graph_.offset_of(*load));
      // A folded node runs before any intermediate exists.
      if (!graph_.tensors[node.output].is_known() && node.loop < 0 && is_windowed(*load, node) &&
          !reads_vectors(node, *load)) {
        stage_channels_last(node, *load, depth);
      }
    }
    Index loops = node.kept;
    std::ranges::stable_partition(
        loops, [&](const Dim& loop) { return !contract.rhs.depends_on(loop) || contract.lhs.depends_on(loop); });
    return loops;
  }

  static int vector_width(const Node& node) { return node.as<Contract>()->half_operands ? 8 : 4; }

  bool reads_vectors(const Node& node, const Expr& load) const {
    const int width = vector_width(node);
    const Dim lane = Dim::variable(kMaxVariables - 1, width);
    const Dim vector = Dim::variable(kMaxVariables - 2, ceil_div(element_count(extents_of(node.reduced)), width));
    return is_vector_access(Rewriter().bind_flat(node.reduced, vector * width + lane)(graph_.offset_of(load)), lane,
                            width);
  }

  // A convolution reads each pixel many times, so it pays to copy an awkward input once: channels last, and padded
  // with zeros to whole vectors. `depth` is the reduced loops with the channel last.
  void stage_channels_last(Node& node, const Expr& load, Index depth) {
    Contract& contract = *node.as<Contract>();
    const Dim channel = depth.back();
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

    Shape shape = graph_.tensors[load.id()].shape;
    // Fewer than the loop covers, if a Concat has added channels of zeros.
    const Dim stored_channels = min(shape[axis], *channels);
    shape[axis] = round_up(*channels, vector_width(node));
    const Index index = variables_over(shape);
    const TensorId staged =
        graph_.add_map(graph_.tensors[load.id()].type, shape,
                       branch(below(index[axis], stored_channels), graph_.load(load.id(), index), 0), node.origins);
    Tensor& tensor = graph_.tensors[staged];
    if (contract.half_operands) tensor.storage = DataType::kFloat16;
    tensor.narrowings = node.narrowings;
    std::rotate(tensor.axis_order.begin() + axis, tensor.axis_order.begin() + axis + 1, tensor.axis_order.end());
    graph_.nodes.back().kept = select(index, tensor.axis_order);

    depth.back() = Dim::variable(channel.as_atom()->id, shape[axis]);
    Rewriter widen({channel}, {depth.back()});
    contract.lhs = widen(replace(contract.lhs, load, graph_.load(staged, load.dims())));
    contract.rhs = branch(below(depth.back(), *channels), widen(contract.rhs), 0);
    node.reduced = std::move(depth);
  }

  Graph& graph_;
};

}  // namespace

void choose_layouts(Graph& graph) {
  LayoutChooser chooser(graph);
  for (Node& node : std::exchange(graph.nodes, {})) chooser.place(std::move(node));
}

}  // namespace pumice::passes
