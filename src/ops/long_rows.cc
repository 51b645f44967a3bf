#include "ops/long_rows.h"

#include <algorithm>

#include "ir/rewrite.h"

namespace pumice::ops {
namespace {

// With several steps a row is read once for each, and each costs two dispatches, so it must be longer to gain.
constexpr int64_t kLongRow = 1 << 15;
constexpr int64_t kLongRowOfSteps = 1 << 17;
constexpr int64_t kFewRows = 1024;
constexpr int64_t kFewRowsOfSteps = 256;

constexpr int64_t kWantedParts = 4096;  // Of all the rows together.
constexpr int64_t kShortestPart = 4096;
constexpr int64_t kPartAlignment = 32;

// Where the rows are cut. Each point of the `whole` loops has parts of its own, which lie along `axis`.
struct Cut {
  Index whole;
  Index inner;  // The other reduced loops.
  size_t axis = 0;
  int64_t alignment = 1;
  Dim wanted_parts;
};

// The first of the loops that have room for the most parts. Only its lead is guarded, not the order of the others.
size_t roomiest(Call& op, const Shape& most_parts) {
  const auto is_largest = [&](const Dim& parts) {
    Expr leads = ir::truth(true);
    for (const Dim& other : most_parts) leads = leads & less_equal(Expr::size(other), Expr::size(parts));
    return op.holds(leads);
  };
  return std::ranges::find_if(most_parts, is_largest) - most_parts.begin();
}

// The cut decides the order of a sum, and so its last bits. That is why each choice is guarded, though any is right.
Cut choose_cut(Call& op, const ir::Node& node) {
  const auto alignment_of = [&](const Dim& loop) { return loop == node.reduced.back() ? kPartAlignment : 1; };
  const Dim wanted = min(ceil_div(kWantedParts, max(element_count(extents_of(node.kept)), 1)),
                         floor_div(element_count(extents_of(node.reduced)), kShortestPart));
  for (Cut cut{.inner = node.reduced};;) {
    Shape most_parts;
    for (const Dim& loop : cut.inner) most_parts.push_back(floor_div(ir::extents_of({loop})[0], alignment_of(loop)));
    cut.axis = roomiest(op, most_parts);
    cut.alignment = alignment_of(cut.inner[cut.axis]);
    cut.wanted_parts = max(floor_div(wanted, max(element_count(extents_of(cut.whole)), 1)), 1);
    if (cut.alignment > 1 || cut.inner.size() == 1 || !op.at_most(2 * most_parts[cut.axis], cut.wanted_parts))
      return cut;
    cut.whole.push_back(cut.inner[cut.axis]);
    cut.inner.erase(cut.inner.begin() + static_cast<ptrdiff_t>(cut.axis));
  }
}

// One step, as a tensor over the kept loops.
Value reduce_step(Call& op, const ir::Node& node, Op combine, const Expr& term) {
  const Cut cut = choose_cut(op, node);
  const Dim along = extents_of(cut.inner)[cut.axis];
  const Dim length = max(ceil_div(ceil_div(along, cut.wanted_parts), cut.alignment), 1) * cut.alignment;

  const auto first_unused = static_cast<int>(node.kept.size() + node.reduced.size());
  const Dim part = Dim::variable(first_unused, max(ceil_div(along, length), 0));
  const Dim place = Dim::variable(first_unused + 1, length);
  const Dim position = part * length + place;
  const DataType type = term.type();
  const Expr inside =
      branch(below(position, along), ir::Rewriter({cut.inner[cut.axis]}, {position})(term), identity_of(combine, type));

  const Index parts = join(cut.whole, {part});
  const Index in_parts = join(node.kept, parts);
  ir::Node first{.kept = in_parts,
                 .reduced = cut.inner,
                 .primitive = ir::Reduce{{{combine, inside}}},
                 .position = in_parts,
                 .value = Expr::result(0, type)};
  first.reduced[cut.axis] = place;
  const Value partial = op.add(std::move(first), type, extents_of(in_parts));
  return op.add({.kept = node.kept,
                 .reduced = parts,
                 .primitive = ir::Reduce{{{combine, partial(in_parts)}}},
                 .position = node.kept,
                 .value = Expr::result(0, type)},
                type, extents_of(node.kept));
}

}  // namespace

bool has_long_rows(Call& op, const ir::Node& node) {
  const auto* reduce = node.as<ir::Reduce>();
  if (!reduce) return false;
  const bool is_simple = reduce->reductions.size() == 1 && !reduce->spreads;
  const Expr length = Expr::size(element_count(extents_of(node.reduced)));
  const Expr rows = Expr::size(element_count(extents_of(node.kept)));
  return op.holds(less_equal(is_simple ? kLongRow : kLongRowOfSteps, length) &
                  less_equal(rows, is_simple ? kFewRows : kFewRowsOfSteps));
}

Value reduce_in_parts(Call& op, const ir::Node& node, DataType type, const Shape& shape) {
  std::vector<Expr> results;
  const auto with_results = [&] {
    return ir::Rewriter(
        [&](const Expr& part) { return part.op() == Op::kResult ? std::optional(results[part.id()]) : std::nullopt; });
  };
  const ir::Reduce& reduce = *node.as<ir::Reduce>();
  for (const ir::Reduction& step : reduce.reductions) {
    results.push_back(reduce_step(op, node, step.combine, with_results()(step.term))(node.kept));
  }

  const Expr value = with_results()(node.value);
  const Index loops = reduce.spreads ? join(node.kept, node.reduced) : node.kept;
  if (node.stores_at_variables())
    return op.map(type, shape, [&](const Index& i) { return ir::Rewriter(node.position, i)(value); });
  return op.add(
      {.kept = loops, .primitive = ir::Map{ir::truth(true)}, .position = with_results()(node.position), .value = value},
      type, shape);
}

}  // namespace pumice::ops
