// What is stored in fp16. Arithmetic is always fp32, so only a store or a matrix operand can overflow.
#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "ir/rewrite.h"
#include "passes/analysis.h"
#include "passes/passes.h"

namespace pumice::passes {

using namespace ir;

namespace {

constexpr int64_t kLargestFilter = 256;

// Follows the constants that fp16 cannot hold, such as a mask's -3.4e38, to the values that they can reach.
class RangeAnalysis {
 public:
  RangeAnalysis(const std::vector<bool>& wide_tensors, const Node& node) : wide_tensors_(wide_tensors), node_(node) {}

  bool is_wide(const Expr& expr) {
    if (const auto known = known_.find(expr.hash()); known != known_.end()) return known->second;
    const bool wide = is_float(expr.type()) && compute(expr);
    return known_[expr.hash()] = wide;
  }

 private:
  bool compute(const Expr& expr) {
    const std::vector<Expr>& operands = expr.operands();
    switch (expr.op()) {
      case Op::kConstant:
        return std::isfinite(expr.constant()->real) && std::abs(expr.constant()->real) >= kHalfOverflow;
      case Op::kLoad: return wide_tensors_[expr.id()];
      case Op::kResult:
        return std::ranges::any_of(terms_of(expr.id()), [&](const Expr& term) { return is_wide(term); });
      case Op::kExp:  // Of a masked score it is 0.
      case Op::kLog:
      case Op::kSin:
      case Op::kCos:
      case Op::kTanh:
      case Op::kErf:
      case Op::kRoundHalf: return false;
      case Op::kDiv:
      case Op::kExactDiv: return is_wide(operands[0]);
      case Op::kMin:
      case Op::kMax:
        // Clip's default bounds are the ends of fp32, which no value reaches.
        if (const auto bound = operands[1].constant(); bound && (bound->real > 0) == (expr.op() == Op::kMin)) {
          return is_wide(operands[0]);
        }
        [[fallthrough]];
      default: return std::ranges::any_of(operands, [&](const Expr& operand) { return is_wide(operand); });
    }
  }

  std::vector<Expr> terms_of(int result) const {
    if (const auto* reduce = node_.as<Reduce>()) return {reduce->steps[result].term};
    if (const auto* contract = node_.as<Contract>()) return {contract->lhs, contract->rhs};
    return {node_.as<Scan>()->element};
  }

  const std::vector<bool>& wide_tensors_;
  const Node& node_;
  std::unordered_map<Digest, bool> known_;
};

bool is_power(const Expr& value) {
  return value.op() == Op::kPow || value.op() == Op::kExp ||
         (value.op() == Op::kMul && value.operands()[0] == value.operands()[1]);
}

// Pooling, or a depthwise convolution. A part of a long row is read as a window too, so the size tells them apart.
bool is_filter(const Node& node, const Reduce& reduce) {
  return proves_at_most(element_count(extents_of(node.reduced)), kLargestFilter) &&
         std::ranges::any_of(node.loads(), [&](const Expr& load) { return is_windowed(load, node); }) &&
         std::ranges::none_of(reduce.steps, is_power, &Reduce::Step::term);
}

// Sums over rows, and powers, overflow where the values that they come from do not.
bool is_statistic(const Node& node) {
  if (const auto* reduce = node.as<Reduce>(); reduce && !reduce->spreads) return !is_filter(node, *reduce);
  return node.as<Scan>() || is_power(node.value);
}

// An outer product gains nothing from matrix units, and is how rotary embeddings turn positions into angles.
bool is_matrix_product(const Node& node) {
  const auto* contract = node.as<Contract>();
  return contract && is_float(contract->lhs.type()) && element_count(extents_of(node.reduced)) != 1;
}

}  // namespace

void choose_precision(Graph& graph, bool half_precision) {
  std::vector<bool> wide;
  wide.reserve(graph.tensors.size());
  for (const Tensor& tensor : graph.tensors) wide.push_back(tensor.contents && tensor.contents->exceeds_half());

  // Activations flow into and out of the matrix products. What never meets one, like a mask made from an input or a
  // grid of coordinates, is left alone.
  std::vector<bool> activation(graph.tensors.size());
  for (const Node& node : graph.nodes) {
    if (const auto* contract = node.as<Contract>(); is_matrix_product(node)) {
      for (const Expr& load : loads_in({contract->lhs, contract->rhs})) activation[load.id()] = true;
    }
  }

  for (Node& node : graph.nodes) {
    Tensor& output = graph.tensors[node.output];
    RangeAnalysis ranges(wide, node);
    wide[node.output] = ranges.is_wide(node.value) || (node.updated >= 0 && wide[node.updated]);
    if (auto* contract = node.as<Contract>()) {
      const bool fits = !ranges.is_wide(contract->lhs) && !ranges.is_wide(contract->rhs);
      contract->half_operands = (contract->half_operands || (half_precision && is_matrix_product(node))) && fits;
    }
    if (output.role != Role::kIntermediate || output.in_place || output.keeps_precision) continue;

    const auto is_half = [&](TensorId input) { return graph.tensors[input].storage == DataType::kFloat16; };
    const bool is_activation =
        activation[node.output] || is_matrix_product(node) || std::ranges::any_of(node.inputs(), is_half);
    if (output.type == DataType::kFloat16 && is_statistic(node)) output.storage = DataType::kFloat32;
    if (output.type == DataType::kFloat32 && half_precision && is_activation && !wide[node.output] &&
        !is_statistic(node)) {
      output.storage = DataType::kFloat16;
    }
  }
}

}  // namespace pumice::passes
