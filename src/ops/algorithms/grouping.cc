#include "ops/algorithms/grouping.h"

#include "ops/algorithms/search.h"
#include "ops/algorithms/sort.h"

namespace pumice::ops {
namespace {

// A single token's choices are searched by a chain of selects.
constexpr int64_t kMostUnrolledChoices = 16;

}  // namespace

Grouping::Grouping(Call& op, const Value& choices, const Dim& groups)
    : choices_(choices), groups_(groups), items_(element_count(choices.shape)) {
  if (choices.shape[1].constant() && choices.shape[1].offset() <= kMostUnrolledChoices &&
      op.equals(choices.shape[0], 1))
    return;
  const auto group_of = [&](const Dim& item) { return choices(unflatten(item, choices.shape)); };
  order_ = argsort(op, 1, items_, items_,
                   [&](const Dim&, const Dim& item) { return cast(group_of(item), DataType::kUint32); });
  const Value starts = op.map(DataType::kInt32, {groups + 1}, [&](const Index& i) {
    return partition_point(op, items_, items_,
                           [&](const Dim& row) { return below(Dim::of(group_of(item_in(row))), i[0]); });
  });
  used_ = argsort(op, 1, groups, groups, [&](const Dim&, const Dim& group) {
    return cast(equal(starts({group}), starts({group + 1})), DataType::kUint32);
  });
  starts_ = starts;
}

Grouping::Loops Grouping::add_loops(NodeBuilder& node, const Dim& n, const Dim& k) const {
  Loops loops{.group = node.keep(groups_)};
  const Dim& group = loops.group;
  const Dim m = node.keep(starts_ ? choices_.shape[0] : 1);
  loops.n = node.keep(n);
  loops.k = node.reduce(k);

  if (!starts_ || !used_) {
    const Dim& count = choices_.shape[1];
    Expr place = cast(0, DataType::kInt32);
    for (int64_t j = 1; j < count.offset(); ++j)
      place = where(equal(choices_({0, j}), cast(Expr::size(group), DataType::kInt32)), static_cast<double>(j), place);
    loops.row = Dim::of(place);
    loops.groups = {count, choices_({0, min(group, count - 1)}), cast(1, DataType::kInt32), 1};
    return loops;
  }
  const Value& starts = *starts_;
  // The rows that a group lacks are still read.
  loops.row = min(Dim::of(starts({group})) + m, items_ - 1);
  const Dim count = min(groups_, items_);
  // Routers are uneven, and a tile that is too small costs more than one that is too large.
  const Dim typical_rows = min(ceil_div(2 * items_, groups_), choices_.shape[0]);
  loops.groups = {count, (*used_)({0, group}), starts({group + 1}) - starts({group}), typical_rows};
  return loops;
}

}  // namespace pumice::ops
