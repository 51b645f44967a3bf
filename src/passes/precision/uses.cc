#include "passes/precision/uses.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "ir/rewrite.h"
#include "ir/selection.h"
#include "passes/analysis.h"

namespace pumice::passes {

using namespace ir;

namespace {

constexpr int64_t kLargestFilter = 256;

bool has_float_operand(const Expr& part) { return !part.operands().empty() && is_float(part.operands()[0].type()); }

bool cuts_to_whole(const Expr& part) {
  const Op op = part.op();
  return has_float_operand(part) && (op == Op::kFloor || op == Op::kCeil || op == Op::kRound || op == Op::kRemainder ||
                                     (op == Op::kCast && is_integer(part.type())));
}

// The parts at which a result may jump. A choice between two formulas, as in LeakyRelu, is taken to be continuous.
std::vector<Expr> discontinuities(const Node& node) {
  std::vector<Expr> parts = parts_of(node.expressions());
  std::unordered_set<Digest> piecewise;
  for (const Expr& part : parts) {
    if (part.op() == Op::kSelect && !part.operands()[1].is_uniform() && !part.operands()[2].is_uniform())
      piecewise.insert(part.operands()[0].hash());
  }
  std::erase_if(parts, [&](const Expr& part) {
    const Op op = part.op();
    const bool compares = op == Op::kEqual || op == Op::kLess || op == Op::kLessEqual || op == Op::kBitCast ||
                          (op == Op::kCast && part.type() == DataType::kBool);
    return !cuts_to_whole(part) && !(compares && has_float_operand(part) && !piecewise.contains(part.hash()));
  });
  return parts;
}

bool is_power(const Expr& value) {
  return value.op() == Op::kPow || value.op() == Op::kExp ||
         (value.op() == Op::kMul && value.operands()[0] == value.operands()[1]);
}

bool normalizes(const Node& node) { return node.as<Reduce>() && node.as<Reduce>()->spreads; }

bool has_power_term(const Node& node) {
  return node.as<Reduce>() && std::ranges::any_of(node.as<Reduce>()->reductions, is_power, &Reduction::term);
}

// Pooling, or a depthwise convolution. A part of a long row is read as a window too, so the size tells them apart.
bool is_filter(const Node& node) {
  return proves_at_most(element_count(extents_of(node.reduced)), kLargestFilter) && !has_power_term(node) &&
         std::ranges::any_of(node.loads(), [&](const Expr& load) { return is_windowed(load, node); });
}

// The floats that it reads, other than weights.
std::vector<TensorId> activations_of(const Graph& graph, const Node& node) {
  std::vector<TensorId> inputs = node.inputs();
  std::erase_if(inputs, [&](TensorId id) { return !is_float(graph.tensors[id].type) || graph.tensors[id].is_known(); });
  return inputs;
}

std::vector<bool> find_statistics(const Graph& graph) {
  std::vector<bool> found(graph.tensors.size());
  for (const Node& node : graph.nodes) {
    const std::vector<TensorId> inputs = activations_of(graph, node);
    if (node.as<Map>()) {
      found[node.output] = is_power(node.value) || (inputs.size() == 1 && found[inputs[0]]);
    } else {
      found[node.output] = node.as<Scan>() || (node.as<Reduce>() && !normalizes(node) && !is_filter(node));
    }
  }
  return found;
}

// For each tensor, whether it holds squares or magnitudes, as a power spectrum does, or is made of such tensors alone.
std::vector<bool> find_powers(const Graph& graph) {
  std::vector<bool> found(graph.tensors.size());
  for (const Node& node : graph.nodes) {
    const std::vector<TensorId> inputs = activations_of(graph, node);
    const bool inherits = !inputs.empty() && std::ranges::all_of(inputs, [&](TensorId id) { return found[id]; });
    found[node.output] =
        !normalizes(node) && (inherits || is_power(node.value) || node.value.op() == Op::kAbs || has_power_term(node));
  }
  return found;
}

class UseFinder {
 public:
  explicit UseFinder(const Graph& graph) : graph_(graph), powers_(find_powers(graph)), producers_(graph.producers()) {
    for (const Tensor& tensor : graph.tensors) uses_.push_back(tensor.later_use);
  }

  std::vector<Use> find() && {
    for (const Node& node : std::views::reverse(graph_.nodes)) {
      uses_[node.output].output |= graph_.tensors[node.output].role == Role::kOutput;
      pass_back(node);
      add_own_uses(node);
    }
    return std::move(uses_);
  }

 private:
  void mark(const std::vector<Expr>& values, bool Use::* use) { mark_loads_among(loads_in(values), use); }

  void mark_loads_among(const std::vector<Expr>& parts, bool Use::* use) {
    for (const Expr& part : parts) {
      if (part.op() == Op::kLoad && is_float(part.type())) uses_[part.id()].*use = true;
    }
  }

  // A backward dataflow step: the uses of a node's output become uses of its inputs, as far as ir/use.h says.
  void pass_back(const Node& node) {
    const Use use = uses_[node.output];
    std::vector<Expr> sources = node.expressions();
    if (node.updated >= 0) sources.push_back(graph_.load(node.updated, node.position));
    if (is_matrix_product(node)) {
      const Contract& product = *node.as<Contract>();
      for (const Expr& load : loads_in({product.lhs, product.rhs})) {
        uses_[load.id()].operand = true;
        uses_[load.id()].logarithm |= use.logarithm && powers_[load.id()];
      }
      sources = {node.value};
    }
    const std::vector<Expr> parts = parts_of(sources);
    const bool exponentiates = std::ranges::count(parts, Op::kExp, &Expr::op) != 0;
    for (const auto& [field, passes] : {std::pair(&Use::operand, true),
                                        {&Use::output, !normalizes(node)},
                                        {&Use::compared, true},
                                        {&Use::whole, !normalizes(node)},
                                        {&Use::angle, !normalizes(node)},
                                        {&Use::unseen, !normalizes(node)},
                                        {&Use::centred, node.as<Map>() != nullptr},
                                        {&Use::exponent, !normalizes(node)},
                                        {&Use::logarithm, !normalizes(node) && !exponentiates},
                                        {&Use::divisor, use.divisor && is_copy(graph_, node)}}) {
      if (use.*field && passes) mark_loads_among(parts, field);
    }
  }

  void add_own_uses(const Node& node) {
    // Quantising to 8 bits cuts to a whole number too, but loses more than any rounding to fp16 before it.
    const bool keeps_digits = bit_size(graph_.tensors[node.output].type) > 8;
    for (const Expr& part : discontinuities(node)) {
      mark(part.operands(), &Use::compared);
      if (keeps_digits && cuts_to_whole(part)) mark(part.operands(), &Use::whole);
    }
    for (const Expr& part : parts_of(node.expressions())) {
      if (part.op() == Op::kSin || part.op() == Op::kCos) mark(part.operands(), &Use::angle);
      // Inside an activation function, such as Sigmoid or Softplus, large arguments saturate.
      if (part.op() == Op::kExp && (part == node.value || node.as<Reduce>())) mark(part.operands(), &Use::exponent);
    }
    const Expr& value = node.value;
    if (value.op() == Op::kEqual) mark({value}, &Use::whole);
    if (value.op() == Op::kLog) mark(node.expressions(), &Use::logarithm);
    if (value.op() == Op::kDiv && value.operands()[1].op() == Op::kLoad) mark({value.operands()[1]}, &Use::divisor);
    if (value.op() == Op::kSub && is_statistic_of(value.operands()[1], value.operands()[0]))
      mark({value.operands()[0]}, &Use::centred);
  }

  // Whether `statistic` is a reduction of `value` alone, such as its mean.
  bool is_statistic_of(const Expr& statistic, const Expr& value) const {
    if (statistic.op() != Op::kLoad || value.op() != Op::kLoad) return false;
    // A reduction may be in two parts, or be reshaped or scaled afterwards.
    bool reduces = false;
    for (TensorId id = statistic.id(); id != value.id();) {
      if (producers_[id] < 0) return false;
      const Node& node = graph_.nodes[producers_[id]];
      const std::vector<TensorId> inputs = activations_of(graph_, node);
      if (inputs.size() != 1 || inputs[0] >= id || inputs[0] < value.id() || node.as<Contract>()) return false;
      reduces |= node.as<Reduce>() != nullptr;
      id = inputs[0];
    }
    return reduces;
  }

  const Graph& graph_;
  std::vector<bool> powers_;
  std::vector<int> producers_;
  std::vector<Use> uses_;
};

}  // namespace

Uses::Uses(const Graph& graph) : of_tensor(UseFinder(graph).find()), is_statistic(find_statistics(graph)) {}

bool is_matrix_product(const Node& node) {
  const auto* contract = node.as<Contract>();
  return contract && is_float(contract->lhs.type()) && element_count(extents_of(node.reduced)) != 1;
}

bool is_copy(const Graph& graph, const Node& node) {
  const DataType type = graph.tensors[node.output].type;
  return std::ranges::all_of(candidates_of(node.value, node), [&](const Expr& candidate) {
    return candidate.op() == Op::kLoad ? graph.tensors[candidate.id()].type == type : is_literal_of(type, candidate);
  });
}

bool is_discontinuous(const Node& node) { return !discontinuities(node).empty(); }

}  // namespace pumice::passes
