#include "passes/norms/moments.h"

#include <algorithm>

#include "ir/rewrite.h"

namespace pumice::passes {

using namespace ir;

std::optional<Moments> Moments::match(const Node& node) {
  const auto* norm = node.as<Reduce>();
  if (!norm || norm->reductions.size() < 2 || norm->reductions[0].combine != Op::kAdd ||
      norm->reductions[1].combine != Op::kAdd)
    return std::nullopt;
  const Expr& square = norm->reductions[1].term;
  if (square.op() != Op::kMul || square.operands()[0] != square.operands()[1]) return std::nullopt;
  const Expr& deviation = square.operands()[0];
  if (deviation.type() != DataType::kFloat32 || deviation.op() != Op::kSub ||
      deviation.operands()[0] != norm->reductions[0].term)
    return std::nullopt;
  return Moments{deviation.operands()[0], deviation.operands()[1]};
}

bool has_only_moments(const Node& node) {
  const auto moments = Moments::match(node);
  return moments && node.as<Reduce>()->reductions.size() == 2 && node.updated < 0 &&
         std::ranges::none_of(node.reduced, [&](const Dim& loop) { return moments->centre.depends_on(loop); });
}

}  // namespace pumice::passes
