// Einsum, as a sequence of contractions of two operands at a time.
#include <algorithm>
#include <map>
#include <set>

#include "ops/lowering/node_builder.h"
#include "ops/lowering/operator.h"

namespace pumice::ops {
namespace {

// Names an axis. A letter of the equation is its character code. The axes under an ellipsis are numbered back from -1,
// so that those of different operands line up from the right, as in broadcasting.
using Label = int;
using Labels = std::vector<Label>;
using LabelSet = std::set<Label>;
// The label of an axis of size 1 that is broadcast. It is always read at index 0.
constexpr Label kStretched = 0;
constexpr std::string_view kEllipsis = "...";

struct Equation {
  std::vector<Labels> inputs;
  Labels output;
};

Labels parse_term(std::string_view term, int ellipsis_rank) {
  Labels labels;
  const size_t ellipsis = term.find(kEllipsis);
  for (size_t i = 0; i < term.size(); ++i) {
    if (i == ellipsis) {
      for (Label label = -ellipsis_rank; label < 0; ++label) labels.push_back(label);
      i += kEllipsis.size() - 1;
      continue;
    }
    const bool is_letter = (term[i] >= 'a' && term[i] <= 'z') || (term[i] >= 'A' && term[i] <= 'Z');
    Call::require(is_letter, "the term '{}' is not letters with at most one '...'", term);
    labels.push_back(static_cast<unsigned char>(term[i]));
  }
  return labels;
}

Equation parse_equation(const Call& op) {
  auto text = op.get<std::string>("equation");
  std::erase_if(text, [](char c) { return c == ' ' || c == '\t' || c == '\n' || c == '\r'; });
  const size_t arrow = text.find("->");
  const std::string left = text.substr(0, arrow);
  const std::vector<Value> operands = op.inputs();
  op.require(std::ranges::count(left, ',') + 1 == std::ssize(operands), "'{}' is not an equation of {} inputs", text,
             operands.size());

  Equation equation;
  std::map<Label, int> uses;
  int ellipsis_rank = 0;
  for (size_t start = 0; const Value& operand : operands) {
    const std::string term = left.substr(start, left.find(',', start) - start);
    start += term.size() + 1;
    const int unnamed = operand.rank() - static_cast<int>(parse_term(term, 0).size());
    const Labels& labels = equation.inputs.emplace_back(parse_term(term, unnamed));
    op.require(std::ssize(labels) == operand.rank(), "the term '{}' does not fit rank {}", term, operand.rank());
    ellipsis_rank = std::max(ellipsis_rank, unnamed);
    for (const Label label : labels) ++uses[label];
  }
  if (arrow == std::string::npos) {
    for (const auto& [label, count] : uses) {
      if (label < 0 || count == 1) equation.output.push_back(label);
    }
    return equation;
  }
  equation.output = parse_term(std::string_view(text).substr(arrow + 2), ellipsis_rank);
  for (const Label label : equation.output) {
    op.require(uses.contains(label) && std::ranges::count(equation.output, label) == 1,
               "the output's '{:c}' must be in an input, and in the output only once", label);
  }
  return equation;
}

struct Operand {
  Value value;
  Labels labels;

  bool has(Label label) const { return std::ranges::count(labels, label) != 0; }
};

class Contraction {
 public:
  Contraction(Call& op, Equation equation) : op_(op), output_(std::move(equation.output)) {
    for (size_t i = 0; i < equation.inputs.size(); ++i) operands_.push_back({op.input(i), equation.inputs[i]});
    for (const auto& [value, labels] : operands_) {
      for (int axis = 0; axis < value.rank(); ++axis) {
        const auto first = std::ranges::find(labels, labels[axis]) - labels.begin();
        const Dim size = op.unify(value.shape[first], value.shape[axis], "the sides of a diagonal");
        Dim& known = sizes_.try_emplace(labels[axis], 1).first->second;
        known = op.broadcast({known}, {size})[0];
      }
    }
    for (auto& [value, labels] : operands_) {
      for (int axis = 0; axis < value.rank(); ++axis) {
        if (!op.equals(value.shape[axis], sizes_[labels[axis]])) labels[axis] = kStretched;
      }
    }
  }

  Value lower() {
    // An axis that one operand has to itself is summed away first, or it would multiply the cost of a product.
    for (size_t i = 0; i < operands_.size() && operands_.size() > 1; ++i) {
      const Labels kept = surviving({i});
      const auto survives = [&](Label label) { return label == kStretched || std::ranges::count(kept, label) != 0; };
      if (!std::ranges::all_of(operands_[i].labels, survives))
        operands_[i] = multiply({operands_[i]}, kept, sum_type());
    }
    while (operands_.size() > 2) {
      const auto [a, b] = cheapest_pair();
      operands_[a] = multiply({operands_[a], operands_[b]}, surviving({a, b}), sum_type());
      operands_.erase(operands_.begin() + static_cast<ptrdiff_t>(b));
    }
    return multiply(operands_, output_, op_.input(0).type).value;
  }

 private:
  // Intermediate results are at least fp32, since they may overflow fp16 where the final result does not.
  DataType sum_type() const { return evaluated_as(op_.input(0).type); }

  // The labels of the chosen operands that the output or another operand needs.
  Labels surviving(const std::set<size_t>& chosen) const {
    LabelSet needed(output_.begin(), output_.end());
    for (size_t i = 0; i < operands_.size(); ++i) {
      if (!chosen.contains(i)) needed.insert(operands_[i].labels.begin(), operands_[i].labels.end());
    }
    Labels kept;
    for (const size_t i : chosen) {
      for (const Label label : operands_[i].labels) {
        if (label != kStretched && needed.erase(label) != 0) kept.push_back(label);
      }
    }
    return kept;
  }

  // Chooses the contraction order greedily: next is the pair of operands whose product has the fewest elements.
  std::pair<size_t, size_t> cheapest_pair() const {
    constexpr int64_t kTypicalFreeSize = 128;
    std::map<double, std::pair<size_t, size_t>> by_size;
    for (size_t b = 1; b < operands_.size(); ++b) {
      for (size_t a = 0; a < b; ++a) {
        double size = 1;
        for (const Label label : surviving({a, b})) {
          size *= static_cast<double>(sizes_.at(label).constant().value_or(kTypicalFreeSize));
        }
        by_size.try_emplace(size, a, b);
      }
    }
    return by_size.begin()->second;
  }

  // The product of one or two operands, summed over every label but those `kept`.
  Operand multiply(const std::vector<Operand>& factors, const Labels& kept, DataType type) const {
    NodeBuilder node(op_);
    std::map<Label, Dim> loops{{kStretched, 0}};
    Index position;
    for (const Label label : kept) position.push_back(loops[label] = node.keep(sizes_.at(label)));
    std::vector<Expr> elements;
    for (const auto& [value, labels] : factors) {
      Index index;
      for (const Label label : labels) {
        if (!loops.contains(label)) loops[label] = node.reduce(sizes_.at(label));
        index.push_back(loops[label]);
      }
      elements.push_back(value(index));
    }
    Expr result = factors.size() == 1 ? elements[0] : elements[0] * elements[1];
    if (loops.size() == kept.size() + 1) {
      return {op_.map(type, extents_of(position), [&](const Index&) { return result; }), kept};
    }

    // If the operands share all kept labels, this is a batch of dot products. No element is used twice, so a plain
    // reduction is as good as a GEMM.
    const auto is_row_or_column = [&](Label label) { return factors.front().has(label) != factors.back().has(label); };
    if (std::ranges::any_of(kept, is_row_or_column)) {
      const DataType first = factors[0].value.type;
      result = node.contract(elements[0], elements[1], first == factors[1].value.type ? first : result.type());
    } else {
      result = node.sum(result);
    }
    return {node.store(type, position, result), kept};
  }

  Call& op_;
  Labels output_;
  std::vector<Operand> operands_;
  std::map<Label, Dim> sizes_;
};

Outputs lower_einsum(Call& op) { return Contraction(op, parse_equation(op)).lower(); }

}  // namespace

Operators einsum_operators() {
  return {
      {"Einsum", 12, kNumbers, Signature(kVariadic, 1, "equation"), lower_einsum},
  };
}

}  // namespace pumice::ops
