#include "ir/selection.h"

#include <algorithm>
#include <unordered_set>

namespace pumice::ir {

std::vector<Expr> candidates_of(const Expr& value, const Node& node) {
  const auto picks = [](Op op) { return op == Op::kMin || op == Op::kMax; };
  const auto* reduce = node.as<Reduce>();
  std::unordered_set<Digest> seen;
  std::vector<Expr> candidates;
  for (std::vector<Expr> pending{value}; !pending.empty();) {
    const Expr part = std::move(pending.back());
    pending.pop_back();
    if (!seen.insert(part.hash()).second) continue;
    const Op op = part.op();
    if (op == Op::kSelect || op == Op::kBranch) {
      pending.insert(pending.end(), part.operands().begin() + 1, part.operands().end());
    } else if (picks(op) || op == Op::kNeg || op == Op::kAbs) {
      pending.insert(pending.end(), part.operands().begin(), part.operands().end());
    } else if (op == Op::kResult && reduce && picks(reduce->reductions[part.id()].combine)) {
      pending.push_back(reduce->reductions[part.id()].term);
    } else {
      candidates.push_back(part);
    }
  }
  return candidates;
}

bool is_literal_of(DataType type, const Expr& value) { return value.constant() && cast(value, type) == value; }

bool is_always_half(const Expr& value, const Node& node, const Graph& graph) {
  return std::ranges::all_of(candidates_of(value, node), [&](const Expr& candidate) {
    return candidate.op() == Op::kLoad ? graph.tensors[candidate.id()].storage == DataType::kFloat16
                                       : is_literal_of(DataType::kFloat16, candidate);
  });
}

}  // namespace pumice::ir
