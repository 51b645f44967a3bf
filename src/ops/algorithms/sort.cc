#include "ops/algorithms/sort.h"

#include "ops/algorithms/search.h"
#include "ops/lowering/node_builder.h"

namespace pumice::ops {
namespace {

constexpr int64_t kBlock = ir::Sort::kLongestRow;
constexpr DataType kIndexType = DataType::kInt32;

Expr as_index(const Dim& place) { return cast(Expr::size(place), kIndexType); }

// Sorts each block of kBlock candidates by itself, with the Sort primitive. `candidate` maps a position in the list to
// an index into the row, and the result holds such indices. The last block is padded with the largest key.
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
  return node.store(kIndexType, shape, {row, at}, candidate(row, min(source, count - 1)));
}

Expr itself(const Dim& /*row*/, const Dim& place) { return Expr::size(place); }

// Top-k by a tournament: the `wanted` smallest of each block go on to the next round, until one block is left.
Value tournament_top_k(Call& op, const Dim& rows, Dim count, const Dim& wanted, const RowFormula& key) {
  RowFormula candidate = itself;
  while (!op.at_most(count, kBlock)) {
    candidate = [blocks = sort_blocks(op, rows, count, candidate, key), wanted](const Dim& row, const Dim& n) {
      return blocks({row, floor_div(n, wanted) * kBlock + mod(n, wanted)});
    };
    count = floor_div(count, kBlock) * wanted + min(mod(count, kBlock), wanted);
  }
  return sort_blocks(op, rows, count, candidate, key);
}

// A parallel merge sort, starting from sorted blocks. Each iteration merges neighbouring runs: an element's new
// position is its position in its own run plus its rank in the other run, which it finds by binary search.
Value merge_sort(Call& op, const Dim& rows, const Dim& length, const RowFormula& key) {
  const Value blocks = sort_blocks(op, rows, length, itself, key);
  const Shape both{2, rows, length};  // Double buffering: an iteration reads one half, and writes the other.
  const Value order = op.state(kIndexType, both, [&](const Index& i) { return blocks({i[1], i[2]}); });
  const Value keys =
      op.state(key(0, 0).type(), both, [&](const Index& i) { return key(i[1], Dim::of(blocks({i[1], i[2]}))); });

  const Dim iterations = ceil_log(ceil_div(length, kBlock), 2);
  Value merged;
  op.repeat(iterations, [&](const Dim& iteration) {
    const Dim from = mod(iteration, 2);
    const Dim run = kBlock * power_of_two(iteration);
    const Value destinations = op.map(kIndexType, {rows, length}, [&](const Index& i) {
      const Dim side = mod(floor_div(i[1], run), 2);
      const Dim pair = floor_div(i[1], 2 * run) * 2 * run;
      const Dim other = pair + (1 - side) * run;
      const Expr own = keys({from, i[0], i[1]});
      return as_index(pair + mod(i[1], run)) + partition_point(op, min(length - other, run), length, [&](const Dim& n) {
               const Expr other_key = keys({from, i[0], other + n});
               // Of two equal keys, the one from the left run comes first, which keeps the sort stable.
               return less(other_key, own) | (equal(other_key, own) & below(0, side));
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
  return op.map(kIndexType, {rows, length}, [&](const Index& i) { return merged({mod(iterations, 2), i[0], i[1]}); });
}

}  // namespace

Expr sort_key(const Expr& x) {
  const DataType type = byte_size(x.type()) == 8 ? DataType::kUint64 : DataType::kUint32;
  const Expr top = cast(1, type) << (bit_size(type) - 1);
  if (!is_float(x.type())) return is_unsigned(x.type()) ? cast(x, type) : cast(x, type) ^ top;
  // A float's bits are a sign and a magnitude. Adding or subtracting that from the middle of the range orders them.
  const Expr bits = bit_cast(x, type);
  const Expr size = bits & (top - 1);
  return where(is_nan(x), highest(type), where(less(bits, top), top + size, top - size));
}

Value argsort(Call& op, const Dim& rows, const Dim& length, const Dim& wanted, const RowFormula& key) {
  op.require(op.at_most(length, 1 << 30), "{} elements are above the limit of 2^30 for sorting", op.value_of(length));
  const bool is_few = op.at_most(length, kBlock) || op.at_most(wanted, kBlock / 4);
  const Value order =
      is_few ? tournament_top_k(op, rows, length, max(wanted, 1), key) : merge_sort(op, rows, length, key);
  return op.map(kIndexType, {rows, wanted}, order);
}

// Counts the powers of `base` below `size`, in arithmetic that also works for a symbolic size.
Dim ceil_log(const Dim& size, int64_t base) {
  Dim count = 0;
  for (int64_t covered = 1; covered <= INT32_MAX; covered *= base) count = count + min(max(size - covered, 0), 1);
  return count;
}

Dim power_of_two(const Dim& exponent) { return max(Dim::of(Expr::size(1) << Expr::size(exponent)), 1); }

}  // namespace pumice::ops
