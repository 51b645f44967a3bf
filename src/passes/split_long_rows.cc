// One workgroup reduces or scans a whole row, so a few long rows would leave most of the GPU idle. This pass cuts them
// into parts that many workgroups take:
//
// - A reduction becomes a split reduction: one node reduces each part, and another combines the partial results.
// - A scan becomes scan-then-propagate: one node scans each block, another scans the blocks' totals, and a third
//   combines each element with the total of the blocks before its own.
//
// The cut decides the order of a sum, and so its last bits. So every choice that depends on a size is guarded, although
// any cut would be correct: a run must give the same bits whichever sizes its session met first.
#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "hardware/architecture.h"
#include "ir/loops.h"
#include "ir/rewrite.h"
#include "passes/norms/moments.h"
#include "passes/passes.h"

namespace pumice::passes {
namespace {

using namespace ir;

Dim points_of(const Index& loops) { return element_count(extents_of(loops)); }

Index with(Index index, size_t axis, const Dim& value) {
  index[axis] = value;
  return index;
}

// Where the rows of a reduction are cut. A row may span several loops, of which one is cut into parts. If that gives
// too few, some other loops are taken whole: each of their iterations then has parts of its own.
struct Cut {
  Index whole;
  Index inner;            // The other reduced loops.
  size_t axis = 0;        // The one among `inner` that is cut.
  int64_t alignment = 1;  // The length of a part is a multiple of this.
  Dim wanted_parts;       // For each iteration of `whole`.
};

class RowSplitter {
 public:
  RowSplitter(Graph& graph, Symbols& symbols, const Architecture::LongRows& tuning)
      : graph_(graph), symbols_(symbols), tuning_(tuning) {}

  // Appends `node` to the graph, or else nodes that compute its output in parts.
  void append(Node node) {
    if (is_long_reduction(node)) {
      split_reductions(node);
    } else if (is_long_scan(node)) {
      split_scan(node);
    } else {
      graph_.nodes.push_back(std::move(node));
    }
  }

 private:
  bool at_most(const Dim& a, const Dim& b) { return symbols_.holds(less_equal(Expr::size(a), Expr::size(b))); }

  bool is_long_reduction(const Node& node) {
    const auto* reduce = node.as<Reduce>();
    if (!reduce || node.updated >= 0 || has_only_moments(node)) return false;
    const bool reads_rows_once = reduce->reductions.size() == 1 && !reduce->spreads;
    const auto [min_length, max_rows] = reads_rows_once ? tuning_.one_reduction : tuning_.several_reductions;
    return symbols_.holds(less_equal(Expr::size(min_length), Expr::size(points_of(node.reduced))) &
                          less_equal(Expr::size(points_of(node.kept)), Expr::size(max_rows)));
  }

  bool is_long_scan(const Node& node) {
    if (!node.as<Scan>() || node.updated >= 0 || node.reduced.size() != 1 || !node.stores_at_variables()) return false;
    return !at_most(points_of(node.reduced), tuning_.max_scan_row);
  }

  // Makes `part` one of the nodes that replace `original`, and gives it a new tensor to store in.
  Node as_part_of(const Node& original, Node part, Shape shape) {
    for (Dim& size : shape) size = max(size, 0);
    part.origins = original.origins;
    part.loop = original.loop;
    part.output = graph_.add_tensor(part.value.type(), std::move(shape));
    graph_.tensors[part.output].keeps_precision = graph_.tensors[original.output].keeps_precision;
    return part;
  }

  // Appends the Map that stores `value`, an expression over `loops`, in the output of `original`.
  void store_output(const Node& original, const Index& loops, const Index& position, const Expr& value) {
    Node store{.origins = original.origins,
               .kept = loops,
               .primitive = Map{truth(true)},
               .output = original.output,
               .position = position,
               .value = value,
               .loop = original.loop};
    if (original.stores_at_variables()) {
      // As a formula for each element of the output, it can fuse into its readers.
      store.primitive = Map{};
      store.kept = store.position = variables_over(graph_.tensors[original.output].shape);
      store.value = Rewriter(position, store.position)(value);
    }
    graph_.nodes.push_back(std::move(store));
  }

  // The first of the largest sizes. The guards say only that, and not how the others compare with each other.
  size_t first_largest(const Shape& sizes) {
    const auto is_largest = [&](const Dim& size) {
      Expr leads = truth(true);
      for (const Dim& other : sizes) leads = leads & less_equal(Expr::size(other), Expr::size(size));
      return symbols_.holds(leads);
    };
    return std::ranges::find_if(sizes, is_largest) - sizes.begin();
  }

  // Cuts the loop that has room for the most parts. Parts of the innermost loop are aligned, so that loads coalesce.
  Cut choose_cut(const Node& node) {
    const auto alignment_of = [&](const Dim& loop) { return loop == node.reduced.back() ? tuning_.part_alignment : 1; };
    const Dim wanted = min(ceil_div(tuning_.wanted_parts, max(points_of(node.kept), 1)),
                           floor_div(points_of(node.reduced), tuning_.min_part));
    for (Cut cut{.inner = node.reduced};;) {
      Shape most_parts;
      for (const Dim& loop : cut.inner) most_parts.push_back(floor_div(extent_of(loop), alignment_of(loop)));
      cut.axis = first_largest(most_parts);
      cut.alignment = alignment_of(cut.inner[cut.axis]);
      cut.wanted_parts = max(floor_div(wanted, max(points_of(cut.whole), 1)), 1);
      if (cut.alignment > 1 || cut.inner.size() == 1 || !at_most(2 * most_parts[cut.axis], cut.wanted_parts))
        return cut;
      cut.whole.push_back(cut.inner[cut.axis]);
      cut.inner.erase(cut.inner.begin() + static_cast<ptrdiff_t>(cut.axis));
    }
  }

  // Appends two nodes that reduce `term` over the rows of `node`, and returns the load of a row's result.
  Expr reduce_in_parts(const Node& node, Op combine, const Expr& term) {
    const Cut cut = choose_cut(node);
    const Dim length = extent_of(cut.inner[cut.axis]);
    const Dim part_length = max(ceil_div(ceil_div(length, cut.wanted_parts), cut.alignment), 1) * cut.alignment;

    // A lowering numbers the variables of a node from 0.
    const auto first_unused = static_cast<int>(node.kept.size() + node.reduced.size());
    const Dim part = Dim::variable(first_unused, max(ceil_div(length, part_length), 0));
    const Dim in_part = Dim::variable(first_unused + 1, part_length);
    const Dim in_row = part * part_length + in_part;
    const Expr padded_term = branch(below(in_row, length), Rewriter({cut.inner[cut.axis]}, {in_row})(term),
                                    identity_of(combine, term.type()));

    const auto append_reduction = [&](const Index& kept, const Index& reduced, const Expr& element) {
      Node reduction{.kept = kept,
                     .reduced = reduced,
                     .primitive = Reduce{{{combine, element}}},
                     .position = kept,
                     .value = Expr::result(0, term.type())};
      return graph_.load(graph_.nodes.emplace_back(as_part_of(node, std::move(reduction), extents_of(kept))).output,
                         kept);
    };
    const Index parts = join(cut.whole, {part});
    const Expr partial = append_reduction(join(node.kept, parts), with(cut.inner, cut.axis, in_part), padded_term);
    return append_reduction(node.kept, parts, partial);
  }

  void split_reductions(const Node& node) {
    std::vector<Expr> results;
    const auto with_results = [&] {
      return Rewriter([&](const Expr& part) {
        return part.op() == Op::kResult ? std::optional(results[part.id()]) : std::nullopt;
      });
    };
    const Reduce& reduce = *node.as<Reduce>();
    for (const Reduction& reduction : reduce.reductions) {
      results.push_back(reduce_in_parts(node, reduction.combine, with_results()(reduction.term)));
    }
    store_output(node, reduce.spreads ? join(node.kept, node.reduced) : node.kept, with_results()(node.position),
                 with_results()(node.value));
  }

  void split_scan(const Node& node) {
    const auto& [combine, element] = *node.as<Scan>();
    const size_t axis = std::ranges::find(node.position, node.reduced[0]) - node.position.begin();
    const Shape shape = extents_of(node.position);
    const int64_t block = tuning_.scan_block;
    const Expr identity = identity_of(combine, element.type());
    // The scan of the blocks' totals may itself be long enough to be cut.
    const auto append_scan = [&](const Index& kept, const Dim& along, const Index& position, const Shape& sizes,
                                 const Expr& term) {
      Node scan = as_part_of(node,
                             {.kept = kept,
                              .reduced = {along},
                              .primitive = Scan{combine, term},
                              .position = position,
                              .value = Expr::result(0, element.type())},
                             sizes);
      const TensorId output = scan.output;
      append(std::move(scan));
      return output;
    };

    const Shape blocks = with(shape, axis, ceil_div(shape[axis], block));
    const Index b = variables_over(blocks);
    const Dim in_block = Dim::variable(static_cast<int>(shape.size()), block);
    const Index at = with(b, axis, b[axis] * block + in_block);
    const TensorId within_blocks =
        append_scan(b, in_block, at, with(shape, axis, blocks[axis] * block),
                    branch(below(at[axis], shape[axis]), Rewriter(node.position, at)(element), identity));

    // The last element of a block's scan is its total.
    const Expr previous_total =
        branch(below(b[axis], 1), identity, graph_.load(within_blocks, with(b, axis, b[axis] * block - 1)));
    const TensorId before_blocks =
        append_scan(join(slice(b, 0, axis), slice(b, axis + 1)), b[axis], b, blocks, previous_total);

    const Index& i = node.position;
    const Expr result = apply(
        combine, {graph_.load(before_blocks, with(i, axis, floor_div(i[axis], block))), graph_.load(within_blocks, i)});
    store_output(node, i, i, replace(node.value, Expr::result(0, element.type()), result));
  }

  Graph& graph_;
  Symbols& symbols_;
  const Architecture::LongRows& tuning_;
};

}  // namespace

void split_long_rows(ir::Graph& graph, ir::Symbols& symbols, const DeviceProfile& profile) {
  std::vector<ir::Node> nodes = std::exchange(graph.nodes, {});
  RowSplitter splitter(graph, symbols, profile.architecture->long_rows);
  for (ir::Node& node : nodes) splitter.append(std::move(node));
  // A node may have had a reduction whose result it does not store.
  if (graph.nodes.size() > nodes.size()) remove_dead_nodes(graph);
}

}  // namespace pumice::passes
