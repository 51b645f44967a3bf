#include "passes/concat/concat.h"

#include "ir/loops.h"

namespace pumice::passes {

using namespace ir;

namespace {

void add_parts(const Concat::Part& whole, const Dim& coordinate, std::vector<Concat::Part>& parts) {
  const auto& [begin, end, value] = whole;
  if (value.op() == Op::kBranch && value.operands()[0].op() == Op::kBelow) {
    const Dim split = coordinate - value.operands()[0].dims()[0];
    if (split.is_uniform() && proves_at_most(begin, split) && proves_at_most(split, end)) {
      add_parts({begin, split, value.operands()[1]}, coordinate, parts);
      add_parts({split, end, value.operands()[2]}, coordinate, parts);
      return;
    }
  }
  // Neighbouring slices of one tensor are one part.
  if (!parts.empty() && parts.back().value == value) {
    parts.back().end = end;
  } else {
    parts.push_back(whole);
  }
}

}  // namespace

std::optional<Concat> Concat::match(const Node& node) {
  if (!node.is_formula() || node.value.op() != Op::kBranch) return std::nullopt;
  for (size_t axis = 0; axis < node.position.size(); ++axis) {
    const Dim& coordinate = node.position[axis];
    if (!node.value.operands()[0].depends_on(coordinate)) continue;
    Concat concat{axis};
    add_parts({0, extent_of(coordinate), node.value}, coordinate, concat.parts);
    if (concat.parts.size() > 1) return concat;
  }
  return std::nullopt;
}

}  // namespace pumice::passes
