#include "ops/sorting.h"

#include "ops/node_builder.h"
#include "ops/registry.h"
#include "ops/scan.h"

namespace pumice::ops {
namespace {

constexpr int64_t kBlock = ir::Sort::kLongestRow;
constexpr DataType kPlace = DataType::kInt32;

Expr as_place(const Dim& place) { return cast(Expr::size(place), kPlace); }

// Sorts each block of a list of candidates by itself. The last block is padded with what sorts last.
Value sort_blocks(Call& op, const Dim& rows, const Dim& count, const RowFormula& candidate, const RowFormula& key) {
  const bool is_short = op.at_most(count, kBlock);
  const Shape shape{rows, is_short ? min(count, kBlock) : ceil_div(count, kBlock) * kBlock};
  NodeBuilder node(op);
  const Dim row = node.keep(rows);
  const Dim first = is_short ? 0 : node.keep(ceil_div(count, kBlock)) * kBlock;
  const Dim at = first + node.reduce(is_short ? shape[1] : kBlock);
  const Expr own = key(row, Dim::of(candidate(row, at)));
  const Dim source =
      first + Dim::of(node.sorted_by(is_short ? own : branch(below(at, count), own, highest(own.type()))));
  return node.store(kPlace, shape, {row, at}, candidate(row, min(source, count - 1)));
}

Expr itself(const Dim& /*row*/, const Dim& place) { return Expr::size(place); }

// A tournament: the best few of each block go on to the next round.
Value select_few(Call& op, const Dim& rows, Dim count, const Dim& wanted, const RowFormula& key) {
  RowFormula candidate = itself;
  while (!op.at_most(count, kBlock)) {
    candidate = [blocks = sort_blocks(op, rows, count, candidate, key), wanted](const Dim& row, const Dim& n) {
      return blocks({row, floor_div(n, wanted) * kBlock + mod(n, wanted)});
    };
    count = floor_div(count, kBlock) * wanted + min(mod(count, kBlock), wanted);
  }
  return sort_blocks(op, rows, count, candidate, key);
}

// Each step merges neighbouring runs: an element finds its rank in the other run by a binary search, and moves there.
Value merge_blocks(Call& op, const Dim& rows, const Dim& length, const RowFormula& key) {
  const Value blocks = sort_blocks(op, rows, length, itself, key);
  const Shape both{2, rows, length};  // Steps read one half and write the other.
  const Value order = op.state(kPlace, both, [&](const Index& i) { return blocks({i[1], i[2]}); });
  const Value keys =
      op.state(key(0, 0).type(), both, [&](const Index& i) { return key(i[1], Dim::of(blocks({i[1], i[2]}))); });

  const Dim steps = rounds_to_cover(ceil_div(length, kBlock), 2);
  Value merged;
  op.repeat(steps, [&](const Dim& step) {
    const Dim from = mod(step, 2);
    const Dim run = kBlock * doubling(step);
    const Value destinations = op.map(kPlace, {rows, length}, [&](const Index& i) {
      const Dim side = mod(floor_div(i[1], run), 2);
      const Dim pair = floor_div(i[1], 2 * run) * 2 * run;
      const Dim other = pair + (1 - side) * run;
      const Expr own = keys({from, i[0], i[1]});
      return as_place(pair + mod(i[1], run)) + count_leading(op, min(length - other, run), length, [&](const Dim& n) {
               const Expr rival = keys({from, i[0], other + n});
               return less(rival, own) | (equal(rival, own) & below(0, side));
             });
    });
    const auto move = [&](const Value& state) {
      NodeBuilder node(op);
      const Index i = node.keep(destinations.shape);
      return node.update(state, {1 - from, i[0], Dim::of(destinations(i))}, state({from, i[0], i[1]}));
    };
    move(keys);
    merged = move(order);
  });
  return op.map(kPlace, {rows, length}, [&](const Index& i) { return merged({mod(steps, 2), i[0], i[1]}); });
}

Outputs lower_top_k(Call& op) {
  const Value& x = op.input(0);
  const int axis = op.axis(op.integer("axis", -1), x.rank());
  const Dim k = op.version() < 10 ? op.get<int64_t>("k") : op.host_size(1);
  op.require(op.at_most(0, k) && op.at_most(k, x.shape[axis]), "k is {}, for an axis of size {}", op.value_of(k),
             op.value_of(x.shape[axis]));
  const auto without_axis = [&](const Index& i) { return join(slice(i, 0, axis), slice(i, axis + 1)); };
  const Shape rows = without_axis(x.shape);
  const Value order =
      sorted_order(op, element_count(rows), x.shape[axis], max(k, 0), [&](const Dim& row, const Dim& place) {
        Index i = unflatten(row, rows);
        i.insert(i.begin() + axis, place);
        return op.flag("largest", true) ? descending(sort_key(x(i))) : sort_key(x(i));
      });

  Shape shape = x.shape;
  shape[axis] = k;
  const auto source = [&](const Index& i) { return order({flatten(without_axis(i), rows), i[axis]}); };
  const Value values = op.map(x.type, shape, [&](Index i) {
    i[axis] = Dim::of(source(i));
    return x(i);
  });
  return std::vector{values, op.map(DataType::kInt64, shape, source)};
}

}  // namespace

Expr sort_key(const Expr& x) {
  const DataType type = byte_size(x.type()) == 8 ? DataType::kUint64 : DataType::kUint32;
  const Expr top = cast(1, type) << (bit_size(type) - 1);
  if (!is_float(x.type())) return is_unsigned(x.type()) ? cast(x, type) : cast(x, type) ^ top;
  const Expr bits = bit_cast(x, type);
  const Expr size = bits & (top - 1);
  return where(is_nan(x), highest(type), where(less(bits, top), top + size, top - size));
}

Value sorted_order(Call& op, const Dim& rows, const Dim& length, const Dim& wanted, const RowFormula& key) {
  op.require(op.at_most(length, 1 << 30), "{} elements are above the limit of 2^30 for sorting", op.value_of(length));
  const bool is_few = op.at_most(length, kBlock) || op.at_most(wanted, kBlock / 4);
  const Value order = is_few ? select_few(op, rows, length, max(wanted, 1), key) : merge_blocks(op, rows, length, key);
  return op.map(kPlace, {rows, wanted}, order);
}

Dim rounds_to_cover(const Dim& size, int64_t factor) {
  Dim rounds = 0;
  for (int64_t covered = 1; covered <= INT32_MAX; covered *= factor) rounds = rounds + min(max(size - covered, 0), 1);
  return rounds;
}

Dim doubling(const Dim& step, int bits) { return max(Dim::of(Expr::size(1) << Expr::size(step * bits)), 1); }

Operators sorting_operators() { return {{"TopK", 1, kNumbers, lower_top_k}}; }

}  // namespace pumice::ops
