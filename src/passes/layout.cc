// Layout assignment. It follows from one rule: walk memory in order. A Contract's columns are its innermost loop, so
// convolutions store channels last, and everything that reads them inherits that.
#include <algorithm>
#include <utility>

#include "ir/loops.h"
#include "ir/rewrite.h"
#include "ir/strides.h"
#include "kernels/gemm/strategy.h"
#include "passes/analysis.h"
#include "passes/channels_last.h"
#include "passes/passes.h"

namespace pumice::passes {

using namespace ir;

namespace {

// The load that moves the most memory. Among equals, an intermediate tensor's, whose layout this pass chose.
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
    if (contract.groups) return node.kept;
    if (is_weight(graph_, contract.lhs) && !is_weight(graph_, contract.rhs)) std::swap(contract.lhs, contract.rhs);
    if (const auto load = main_load(graph_, loads_in({contract.lhs}))) {
      const Index as_lowered = node.reduced;
      sort_by_stride(node.reduced, graph_.offset_of(*load));
      // A folded node runs before any intermediate exists.
      if (!graph_.tensors[node.output].is_known() && node.loop < 0 && is_windowed(*load, node) &&
          !reads_vectors(node, *load)) {
        copy_channels_last(graph_, node, *load, as_lowered);
      }
    }
    Index loops = node.kept;
    std::ranges::stable_partition(
        loops, [&](const Dim& loop) { return !contract.rhs.depends_on(loop) || contract.lhs.depends_on(loop); });
    return loops;
  }

  bool reads_vectors(const Node& node, const Expr& load) const {
    const int width = kernels::gemm::k_alignment(*node.as<Contract>());
    const StripMined k(ceil_div(element_count(extents_of(node.reduced)), width), width);
    return is_vector_access(Rewriter().bind_flat(node.reduced, k.index)(graph_.offset_of(load)), k.inner, width);
  }

  Graph& graph_;
};

}  // namespace

void choose_layouts(Graph& graph) {
  graph.phase = Phase::kLaidOut;
  LayoutChooser chooser(graph);
  for (Node& node : std::exchange(graph.nodes, {})) chooser.place(std::move(node));
}

}  // namespace pumice::passes
