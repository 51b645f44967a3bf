// Unique. Sorting brings equal items together into groups, and stream compaction lists the first item of each.
#include "ops/algorithms/compaction.h"
#include "ops/algorithms/sort.h"
#include "ops/lowering/node_builder.h"
#include "ops/lowering/operator.h"
#include "ops/lowering/pieces.h"

namespace pumice::ops {
namespace {

// The items that Unique compares: the input's slices along `axis`, or without that attribute its single elements.
class Items {
 public:
  Items(const Call& op, const Value& x) : x_(x) {
    if (const auto axis = op.find<int64_t>("axis")) axis_ = op.axis(*axis, x.rank());
  }

  int axis() const { return axis_.value_or(0); }
  Shape shape() const { return axis_ ? x_.shape : Shape{element_count(x_.shape)}; }
  Dim count() const { return shape()[axis()]; }
  Shape item_shape() const { return join(slice(shape(), 0, axis()), slice(shape(), axis() + 1)); }
  Expr operator()(const Index& i) const { return x_(axis_ ? i : unflatten(i[0], x_.shape)); }

 private:
  const Value& x_;
  std::optional<int> axis_;
};

// Whether the item at `rank` in the sorted order differs from the one before it.
Expr starts_group(const Value& order, const RowFormula& key, const Dim& row, const Dim& rank) {
  const auto key_at = [&](const Dim& at) { return key(row, Dim::of(order({row, at}))); };
  return branch(below(rank, 1), ir::truth(true), !equal(key_at(rank), key_at(rank - 1)));
}

// Dense ranking: replaces each key by its rank among the distinct keys of its row, counted from 1.
Value ranks_of(Call& op, const Dim& rows, const Dim& length, const RowFormula& key) {
  const Value order = argsort(op, rows, length, length, key);
  const Value groups = prefix_scan(op, Op::kAdd, DataType::kUint32, order.shape, 1, [&](const Index& i) {
    return cast(starts_group(order, key, i[0], i[1]), DataType::kUint32);
  });
  NodeBuilder node(op);
  const Index i = node.keep(order.shape);
  node.only_if(ir::truth(true));
  return node.store(DataType::kUint32, order.shape, {i[0], Dim::of(order(i))}, groups(i));
}

// One sort key for each item, in row 0, that orders the items lexicographically. The 32-bit ranks of two neighbouring
// elements make a 64-bit key for the pair. That is repeated, halving the width, until one key is left.
RowFormula keys_of(Call& op, const Items& items) {
  Dim width = element_count(items.item_shape());
  if (op.equals(width, 0)) return [](const Dim&, const Dim&) { return cast(0, DataType::kUint32); };
  RowFormula key = [items](const Dim& element, const Dim& item) {
    Index i = unflatten(element, items.item_shape());
    i.insert(i.begin() + items.axis(), item);
    return sort_key(items(i));
  };
  for (; !op.at_most(width, 1); width = ceil_div(width, 2)) {
    key = [ranks = ranks_of(op, width, items.count(), key), width](const Dim& pair, const Dim& item) {
      const auto rank = [&](const Dim& element) {
        return cast(ranks({min(element, width - 1), item}), DataType::kUint64);
      };
      return rank(2 * pair) << 32 | rank(2 * pair + 1);
    };
  }
  return key;
}

Outputs count_groups(Call& op) {
  const Items items(op, op.input(0));
  const RowFormula key = keys_of(op, items);
  const Value order = argsort(op, 1, items.count(), items.count(), key);
  const auto [groups, total] =
      count_selected(op, items.count(), [&](const Dim& rank) { return starts_group(order, key, 0, rank); });
  return std::vector{groups, total, order};
}

Outputs list_groups(Call& op) {
  const Value starts = selected_indices(op, 0);
  const Value& groups = op.input(0);
  const Value& order = op.input(2);
  const Items items(op, op.input(3));
  const Dim& total = starts.shape[0];
  // The sort is stable, so the first item of a group is that value's first occurrence in the input.
  const auto first_of = [&](const Dim& group) { return order({0, Dim::of(starts({group}))}); };

  std::function<Dim(const Dim&)> group_at = std::identity();
  std::function<Dim(const Dim&)> place_of = std::identity();
  if (!op.flag("sorted", true)) {
    const RowFormula first = [&](const Dim&, const Dim& group) { return cast(first_of(group), DataType::kUint32); };
    group_at = [listed = argsort(op, 1, total, total, first)](const Dim& place) { return Dim::of(listed({0, place})); };
    place_of = [ranks = ranks_of(op, 1, total, first)](const Dim& group) { return Dim::of(ranks({0, group})) - 1; };
  }

  Shape shape = items.shape();
  shape[items.axis()] = total;
  const Value firsts = op.map(DataType::kInt64, {total}, [&](const Index& i) { return first_of(group_at(i[0])); });
  const Value distinct = op.map(op.input(3).type, shape, [&](Index i) {
    i[items.axis()] = Dim::of(firsts({i[items.axis()]}));
    return items(i);
  });
  const Value counts = op.map(DataType::kInt64, {total}, [&](const Index& i) {
    const Dim group = group_at(i[0]);
    return branch(below(group + 1, total), starts({group + 1}), cast(Expr::size(items.count()), starts.type)) -
           starts({group});
  });

  NodeBuilder node(op);
  const Dim rank = node.keep(items.count());
  node.only_if(ir::truth(true));
  const Value inverse = node.store(DataType::kInt64, {items.count()}, {Dim::of(order({0, rank}))},
                                   Expr::size(place_of(Dim::of(groups({rank})) - 1)));
  return std::vector{distinct, firsts, inverse, counts};
}

}  // namespace

Operators unique_operators() {
  return in_pieces({"Unique", 11, kAnyType, Signature(1, 4, "axis sorted")},
                   {{"Unique (count)", 0, count_groups}, {"Unique (fill)", 3, list_groups}});
}

}  // namespace pumice::ops
