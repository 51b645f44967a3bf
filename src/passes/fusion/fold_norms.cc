// Folds a LayerNorm or an RMSNorm into the GEMMs that read it. Such a norm is a dispatch that does almost nothing, and
// that the GEMM must wait for. But with r as the reciprocal of the row's standard deviation,
//
//   sum(((x - mean) r gain + bias) w) = r (sum(x gain w) - mean sum(gain w)) + sum(bias w),
//
// where gain w and the two sums of weights are computed once, and the GEMM adds up x and its squares as it fetches
// them. A norm that has other readers still runs, but beside the GEMM.
//
// These differences cancel in a row whose mean is far above its deviation. The kernel reports such a row, and the norm
// is then left unfolded.
#include <algorithm>
#include <array>
#include <unordered_map>
#include <utility>

#include "ir/loops.h"
#include "ir/rewrite.h"
#include "kernels/gemm/strategy.h"
#include "passes/analysis.h"
#include "passes/edits.h"
#include "passes/norms/row_norm.h"
#include "passes/passes.h"
#include "passes/precision/scale_weights.h"
#include "passes/quantized/dequantization.h"

namespace pumice::passes {

using namespace ir;

namespace {

constexpr size_t kMostSummands = 4;

Expr real(double value) { return cast(value, DataType::kFloat32); }
Expr result(int number) { return Expr::result(number, DataType::kFloat32); }

// One term of a norm's formula: x or 1, times a factor that is the same along a row, times one that is the same in all
// rows.
struct Summand {
  bool has_x = false;
  Expr of_row = real(1);
  Expr of_channel = real(1);
};
using Sum = std::vector<Summand>;

// Multiplies out a norm's formula. Empty if it has another form.
Sum expand(const Graph& graph, const Expr& value, const Expr& x, const Dim& row) {
  if (value == x) return {{.has_x = true}};
  if (value.type() != DataType::kFloat32) return {};
  if (value.dependence().variables == 0) return {{.of_row = value}};
  const bool uses_results = std::ranges::count(parts_of({value}), Op::kResult, &Expr::op) != 0;
  if (!uses_results && !value.depends_on(row) && is_weight(graph, value)) return {{.of_channel = value}};
  // The matrix units take halves in any case.
  if (value.op() == Op::kRoundHalf) return expand(graph, value.operands()[0], x, row);
  if (std::ranges::count(std::array{Op::kAdd, Op::kSub, Op::kMul, Op::kDiv, Op::kExactDiv}, value.op()) == 0) return {};

  const Sum left = expand(graph, value.operands()[0], x, row);
  if (left.empty()) return {};
  Sum right = expand(graph, value.operands()[1], x, row);
  if (right.empty() || left.size() * right.size() > kMostSummands) return {};
  switch (value.op()) {
    case Op::kSub:
      for (Summand& summand : right) summand.of_row = -summand.of_row;
      [[fallthrough]];
    case Op::kAdd: return join(left, right);
    case Op::kDiv:
    case Op::kExactDiv:
      if (value.operands()[1].dependence().variables != 0) return {};
      right[0].of_row = 1 / right[0].of_row;
      [[fallthrough]];
    default: {
      Sum product;
      for (const Summand& a : left) {
        for (const Summand& b : right) {
          if (a.has_x && b.has_x) return {};
          product.push_back({a.has_x || b.has_x, a.of_row * b.of_row, a.of_channel * b.of_channel});
        }
      }
      return product;
    }
  }
}

std::optional<Expr> root_of(const Expr& square) {
  if (square.op() != Op::kMul || square.operands()[0] != square.operands()[1]) return std::nullopt;
  return square.operands()[0];
}

// The row that a norm starts from.
Expr input_of(const Reduce& norm) { return root_of(norm.reductions[0].term).value_or(norm.reductions[0].term); }

// The sum of `term` over a row of `length`, from the product's sums of x and of its squares.
std::optional<Expr> from_row_sums(const Expr& term, const Expr& x, const Expr& length) {
  if (term == x) return result(Contract::kRowSum);
  const auto root = root_of(term);
  if (root == x) return result(Contract::kRowSumOfSquares);
  if (!root || root->op() != Op::kSub || root->operands()[0] != x) return std::nullopt;
  const Expr& centre = root->operands()[1];
  if (centre.dependence().variables != 0) return std::nullopt;
  return result(Contract::kRowSumOfSquares) - centre * (2 * result(Contract::kRowSum) - length * centre);
}

Narrowing narrowing_of(const Node& norm) { return {Narrowing::Kind::kNorm, norm.origins.back()}; }

class NormFolder {
 public:
  NormFolder(Graph& graph, const DeviceProfile& profile, const Widenings& widenings)
      : graph_(graph),
        profile_(profile),
        widenings_(widenings),
        producers_(graph.producers()),
        consumers_(graph.consumers()),
        nodes_(std::exchange(graph.nodes, {})) {}

  void run() {
    for (Node& node : nodes_) {
      if (!is_row_norm(node) || !is_worth_folding(node)) continue;
      if (const auto widening = widenings_.find(narrowing_of(node)); widening != widenings_.end()) {
        graph_.kept_wide.push_back({widening->first.node, widening->second});
        continue;
      }
      const auto stored = with_stored_input(node);
      if (!stored) continue;
      bool any = false;
      for (const int reader : consumers_[node.output]) any |= fold(stored->norm, nodes_[reader]);
      if (!any) continue;
      node = stored->norm;
      if (stored->source) sources_.emplace(node.output, *stored->source);
    }
    // So far the graph has only the folded nodes that were added.
    const std::vector<Node> added = std::exchange(graph_.nodes, {});
    for (Node& node : nodes_) {
      if (const auto source = sources_.find(node.output); source != sources_.end())
        graph_.nodes.push_back(source->second);
      graph_.nodes.push_back(std::move(node));
    }
    graph_.nodes = join(std::move(graph_.nodes), added);
    put_folded_nodes_first(graph_);
  }

 private:
  bool is_half_activation(const Expr& load) const {
    const Tensor& tensor = graph_.tensors[load.id()];
    return tensor.role == Role::kIntermediate && tensor.storage == DataType::kFloat16 && !tensor.in_place;
  }

  // Whether it is a GEMM of `rows` that can sum them, with a packed weight that nothing else reads.
  bool is_product_of(const Node& node, TensorId rows) const {
    const auto* contract = node.as<Contract>();
    const auto is_own = [&](const Expr& load) { return consumers_[load.id()].size() == 1; };
    return contract && contract->half_operands && contract->lhs.op() == Op::kLoad && contract->lhs.id() == rows &&
           node.loop < 0 && !contract->groups && GemmLoops::of(node).batch == 0 && has_fixed_weight(graph_, node) &&
           !is_quantized_weight(graph_, contract->rhs) && std::ranges::all_of(loads_in({contract->rhs}), is_own) &&
           kernels::gemm::strategy_once_packed(profile_, node)->traits().can_sum_rows;
  }

  // A free size counts as small.
  bool is_worth_folding(const Node& norm) const {
    const int64_t most_elements = profile_.architecture->reduce.max_folded_norm;
    return !proves_less(most_elements, element_count(graph_.tensors[norm.output].shape)) &&
           std::ranges::any_of(consumers_[norm.output], [&](int i) { return is_product_of(nodes_[i], norm.output); });
  }

  struct Stored {
    Node norm;
    std::optional<Node> source;  // Stores its input, in place of a product that is then dead.
  };

  // A residual that was inlined into the norm moves to the epilogue of the product before it.
  std::optional<Stored> with_stored_input(const Node& norm) {
    const Expr x = input_of(*norm.as<Reduce>());
    const std::vector<Expr> loads = loads_in({x});
    if (x.op() == Op::kLoad) return is_half_activation(x) ? std::optional(Stored{norm}) : std::nullopt;
    const auto is_half = [&](const Expr& load) { return is_half_activation(load) || is_weight(graph_, load); };
    if (x.type() != DataType::kFloat32 || !std::ranges::all_of(loads, is_half)) return std::nullopt;

    for (const Expr& load : loads) {
      if (!is_half_activation(load) || consumers_[load.id()].size() != 1) continue;
      const Node& producer = nodes_[producers_[load.id()]];
      if (!producer.as<Contract>() || producer.loop >= 0) continue;
      Tensor sum = graph_.tensors[norm.output];
      const Index index = variables_over(sum.shape);
      const Node formula{.origins = norm.origins,
                         .kept = index,
                         .output = graph_.add_tensor(DataType::kFloat16, sum.shape),
                         .position = index,
                         .value = Rewriter(norm.position, index)(x)};
      graph_.tensors[formula.output].axis_order = sum.axis_order;
      graph_.tensors[formula.output].narrowings = {narrowing_of(norm)};
      Stored stored{norm, with_epilogue(graph_, producer, formula)};
      const Expr reloaded = graph_.load(formula.output, norm.position);
      Rewriter reload([&](const Expr& part) { return part == x ? std::optional(reloaded) : std::nullopt; });
      stored.norm.rewrite(reload);
      if (stored.source && loads_of(stored.norm, load.id()).empty()) return stored;
    }
    return std::nullopt;
  }

  bool fold(const Node& stored, Node& product) {
    const auto found = is_product_of(product, stored.output) ? over_loops_of(stored, product) : std::nullopt;
    if (!found) return false;
    const Node& norm = *found;
    Contract& contract = *product.as<Contract>();
    const GemmLoops loops = GemmLoops::of(product);

    const Expr x = input_of(*norm.as<Reduce>());
    std::vector<Expr> statistics;
    const auto with_row_sums = [&](const Expr& expr) {
      return Rewriter([&](const Expr& part) {
        return part.op() == Op::kResult ? std::optional(statistics[part.id()]) : std::nullopt;
      })(expr);
    };
    for (const Reduction& reduction : norm.as<Reduce>()->reductions) {
      const auto sum =
          from_row_sums(with_row_sums(reduction.term), x, real(static_cast<double>(extent_of(loops.k).offset())));
      if (!sum) return false;
      statistics.push_back(*sum);
    }
    const Sum summands = expand(graph_, with_row_sums(norm.value), x, loops.m);
    if (std::ranges::count_if(summands, &Summand::has_x) != 1) return false;

    const Expr gain = std::ranges::find_if(summands, &Summand::has_x)->of_channel;
    if (is_quantized_weight(graph_, gain * contract.rhs)) return false;
    const auto [weight, scale] = scale_to_half(graph_, product, gain * contract.rhs);
    Expr total = 0;
    for (const auto& [has_x, of_row, of_channel] : summands) {
      // The mean is taken off with the rounded weights that multiply x, so that their rounding cancels too.
      const Expr term = of_channel == gain ? cast(weight, DataType::kFloat16) * scale : of_channel * contract.rhs;
      total = total + of_row * (has_x ? result(Contract::kSum) * scale : add_column_sums(product, term));
    }
    product.value = replace(product.value, result(Contract::kSum), total);
    contract = {.lhs = x,
                .rhs = weight,
                .half_operands = true,
                .rhs_fits_half = true,
                .sums_rows = true,
                .condition = contract.condition};
    // Only a norm that takes off a mean can lose digits to cancellation, so only that needs a range check.
    product.narrowings = statistics.size() > 1 ? Narrowings{narrowing_of(norm)} : Narrowings();
    product.absorb_origins(norm);
    return true;
  }

  Expr add_column_sums(const Node& product, const Expr& weight) {
    const Index column{GemmLoops::of(product).n};
    const TensorId sums = graph_.add_tensor(DataType::kFloat32, extents_of(column), Role::kFolded);
    graph_.nodes.push_back({.origins = product.origins,
                            .kept = column,
                            .reduced = product.reduced,
                            .primitive = Reduce{{{Op::kAdd, weight}}},
                            .output = sums,
                            .position = column,
                            .value = result(0)});
    return graph_.load(sums, column);
  }

  Graph& graph_;
  const DeviceProfile& profile_;
  const Widenings& widenings_;
  std::vector<int> producers_;
  std::vector<std::vector<int>> consumers_;
  std::vector<Node> nodes_;
  std::unordered_map<TensorId, Node> sources_;  // By the output of the norm that each goes before.
};

}  // namespace

void fold_norms(Graph& graph, const DeviceProfile& profile, const Widenings& widenings) {
  if (std::ranges::none_of(graph.nodes, is_row_norm)) return;
  NormFolder(graph, profile, widenings).run();
  remove_dead_nodes(graph);
}

}  // namespace pumice::passes
