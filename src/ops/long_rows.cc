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

// One step, as a tensor over the kept loops.
Value reduce_step(Call& op, const ir::Node& node, Op combine, const Expr& term) {
  const Shape rows = extents_of(node.kept);
  const Shape along = extents_of(node.reduced);
  const auto axis =
      std::ranges::max_element(along, {}, [&](const Dim& size) { return op.value_of(size); }) - along.begin();
  const Dim wanted =
      min(ceil_div(kWantedParts, max(element_count(rows), 1)), floor_div(element_count(along), kShortestPart));
  const int64_t alignment = axis + 1 == std::ssize(along) ? kPartAlignment : 1;
  const Dim length = max(ceil_div(ceil_div(along[axis], max(wanted, 1)), alignment), 1) * alignment;
  const Dim parts = max(ceil_div(along[axis], length), 0);

  const auto first_unused = static_cast<int>(node.kept.size() + node.reduced.size());
  const Dim part = Dim::variable(first_unused, parts);
  const Dim place = Dim::variable(first_unused + 1, length);
  const Dim position = part * length + place;
  const DataType type = term.type();
  const Expr inside = branch(below(position, along[axis]), ir::Rewriter({node.reduced[axis]}, {position})(term),
                             identity_of(combine, type));

  const Index in_parts = join(node.kept, {part});
  ir::Node first{.kept = in_parts,
                 .reduced = node.reduced,
                 .primitive = ir::Reduce{{{combine, inside}}},
                 .position = in_parts,
                 .value = Expr::result(0, type)};
  first.reduced[axis] = place;
  const Value partial = op.add(std::move(first), type, extents_of(in_parts));
  return op.add({.kept = node.kept,
                 .reduced = {part},
                 .primitive = ir::Reduce{{{combine, partial(in_parts)}}},
                 .position = node.kept,
                 .value = Expr::result(0, type)},
                type, rows);
}

}  // namespace

bool has_long_rows(Call& op, const ir::Node& node) {
  const auto* reduce = node.as<ir::Reduce>();
  if (!reduce) return false;
  const bool is_simple = reduce->steps.size() == 1 && !reduce->spreads;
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
  for (const auto& [combine, term] : reduce.steps) {
    results.push_back(reduce_step(op, node, combine, with_results()(term))(node.kept));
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
