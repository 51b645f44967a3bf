// NonMaxSuppression. The greedy algorithm visits boxes in order of score, and keeps each that overlaps no kept one.
// Here each iteration of a loop on the device settles a block of 64 boxes. It tests them in parallel against the boxes
// kept so far, and then against each other with bit masks.
#include <array>

#include "ops/algorithms/search.h"
#include "ops/algorithms/sort.h"
#include "ops/lowering/checks.h"
#include "ops/lowering/node_builder.h"
#include "ops/lowering/operator.h"
#include "ops/lowering/pieces.h"
#include "ops/lowering/scalar_functions.h"

namespace pumice::ops {
namespace {

constexpr int64_t kBlock = 64;
constexpr DataType kMask = DataType::kUint64;
constexpr DataType kCount = DataType::kInt32;

Expr bit(const Dim& place) { return cast(1, kMask) << cast(Expr::size(place), kMask); }

// The number of set bits, by summing them in ever wider fields of the word.
Expr popcount(Expr mask) {
  const auto every = [](uint64_t bits) {
    return ir::Scalar::from_integer(kMask, static_cast<int64_t>(bits * 0x0101010101010101));
  };
  mask = mask - ((mask >> 1) & every(0x55));
  mask = (mask & every(0x33)) + ((mask >> 2) & every(0x33));
  return cast((((mask + (mask >> 4)) & every(0x0f)) * every(0x01)) >> 56, kCount);
}

// The first piece. A row is one class of one image. The outputs are each row's boxes in order of score, how many in
// each row pass score_threshold, and the largest of those counts.
Outputs rank_boxes(Call& op) {
  const Value& scores = op.input(1);
  require_rank(scores, 3, "scores");
  require_shape(op, op.input(0), {scores.shape[0], scores.shape[2], 4}, "boxes");
  const Shape rows = slice(scores.shape, 0, 2);
  const auto score = [&](const Dim& row, const Dim& box) { return scores(join(unflatten(row, rows), {box})); };
  const auto passes = [&](const Expr& value) { return op.has_input(4) ? less(op.scalar(4), value) : ir::truth(true); };
  const Value order =
      argsort(op, element_count(rows), scores.shape[2], scores.shape[2], [&](const Dim& row, const Dim& box) {
        return where(passes(score(row, box)), descending(sort_key(score(row, box))), -1);
      });

  NodeBuilder each(op);
  const Index i = each.loop_over(order.shape, {1});
  const Value passing = each.store(kCount, {i[0]}, each.sum(cast(passes(score(i[0], i[1])), kCount)));
  NodeBuilder all(op);
  return std::vector{order, passing, all.store(kCount, {}, all.combine(Op::kMax, passing(all.reduce(passing.shape))))};
}

// The boxes in order of score, as [row, rank, axis, low or high edge].
Value corners_by_rank(Call& op, const Value& boxes, const Value& order, const Dim& classes, const Dim& ranks) {
  return op.map(DataType::kFloat32, {order.shape[0], ranks, 2, 2}, [&](const Index& i) {
    const Index box{floor_div(i[0], classes), Dim::of(order({i[0], i[1]}))};
    const Expr a = boxes(join(box, {i[2]}));
    const Expr b = boxes(join(box, {i[2] + 2}));
    if (op.flag("center_point_box")) return where(below(i[3], 1), a - b / 2, a + b / 2);
    return where(below(i[3], 1), minimum(a, b), maximum(a, b));
  });
}

// Whether the intersection over union (IoU) of two boxes, given by their ranks, is above the threshold.
Expr iou_exceeds(const Value& corners, const Dim& row, const Dim& first, const Dim& second, const Expr& threshold) {
  Expr common = 1;
  Expr meets = ir::truth(true);
  std::array<Expr, 2> areas{1, 1};
  for (const int axis : {0, 1}) {
    const auto edge = [&](const Dim& box, int side) { return corners({row, box, axis, side}); };
    const Expr shared = minimum(edge(first, 1), edge(second, 1)) - maximum(edge(first, 0), edge(second, 0));
    meets = meets & less(0, shared);
    common = shared * common;
    areas = {(edge(first, 1) - edge(first, 0)) * areas[0], (edge(second, 1) - edge(second, 0)) * areas[1]};
  }
  return meets & less(threshold, ir::apply(Op::kExactDiv, {common, areas[0] + areas[1] - common}));
}

// The second piece. The outputs are each row's kept boxes, the prefix sum of the rows' counts, and their total.
Outputs suppress(Call& op) {
  const Value& order = op.input(0);
  const Value& passing = op.input(1);
  const Dim& rows = order.shape[0];
  const Dim ranks = min(max(op.host_size(2), 0), order.shape[1]);
  const Dim limit = min(max(op.has_input(5) ? op.host_size(5) : 0, 0), ranks);
  const Expr threshold = cast(op.has_input(6) ? op.host_scalar(6) : 0, DataType::kFloat32);
  op.require(op.holds(less_equal(0, threshold) & less_equal(threshold, 1)), "iou_threshold must be from 0 to 1");
  const Value corners = corners_by_rank(op, op.input(3), order, op.input(4).shape[1], ranks);

  // For each box, a bit mask of the better boxes in its own block that would suppress it.
  NodeBuilder pairs(op);
  const Index own = pairs.keep(Shape{rows, ranks});
  const Dim place = pairs.reduce(kBlock);
  const Dim better = floor_div(own[1], kBlock) * kBlock + place;
  const Expr suppresses =
      branch(below(better, own[1]), iou_exceeds(corners, own[0], better, own[1], threshold), ir::truth(false));
  const Value suppressors = pairs.store(kMask, own, pairs.sum(where(suppresses, bit(place), 0)));

  const auto zero = [](const Index&) { return Expr(0); };
  const Dim iterations = ceil_div(ranks, kBlock);
  Value kept = op.state(kCount, {rows, limit}, zero);
  Value counts = op.state(kCount, {iterations + 1, rows}, zero);  // Of the kept boxes, before each iteration.
  op.repeat(iterations, [&](const Dim& iteration) {
    const auto count = [&, before = counts](const Dim& row) { return Dim::of(before({iteration, row})); };
    const auto is_open = [&](const Dim& row, const Dim& n) {
      return below(iteration * kBlock + n, Dim::of(passing({row}))) & below(count(row), limit);
    };

    // Tests each box of this block against those that were kept from earlier blocks.
    NodeBuilder test(op);
    const Index i = test.keep(Shape{rows, kBlock});
    const Dim earlier = test.reduce(limit);
    const Expr hit =
        branch(is_open(i[0], i[1]) & below(earlier, count(i[0])),
               iou_exceeds(corners, i[0], Dim::of(kept({i[0], earlier})), iteration * kBlock + i[1], threshold),
               ir::truth(false));
    const Value survives =
        test.store(kCount, i, is_open(i[0], i[1]) & equal(test.combine(Op::kMax, cast(hit, kCount)), 0));

    // The greedy choice within the block, unrolled: a box is kept unless one that is already kept suppresses it.
    const Value chosen = op.map(kMask, {rows}, [&](const Index& row) {
      Expr mask = cast(0, kMask);
      for (int n = 0; n < kBlock; ++n) {
        const Expr suppressed_by = suppressors({row[0], min(iteration * kBlock + n, ranks - 1)}) & mask;
        mask = mask | cast(less(0, survives({row[0], n})) & equal(suppressed_by, 0), kMask) << n;
      }
      return mask;
    });

    // Appends the chosen boxes to the kept ones, up to max_output_boxes_per_class.
    NodeBuilder append(op);
    const Index j = append.keep(Shape{rows, kBlock});
    const Dim slot = count(j[0]) + Dim::of(popcount(chosen({j[0]}) & (bit(j[1]) - 1)));
    append.only_if(less(0, chosen({j[0]}) & bit(j[1])) & below(slot, limit));
    kept = append.update(kept, {j[0], slot}, Expr::size(iteration * kBlock + j[1]));

    NodeBuilder add(op);
    const Dim row = add.keep(rows);
    counts =
        add.update(counts, {iteration + 1, row}, Expr::size(min(count(row) + Dim::of(popcount(chosen({row}))), limit)));
  });

  const Value boxes = op.map(kCount, kept.shape, [&](const Index& i) { return order({i[0], Dim::of(kept(i))}); });
  const Value ends =
      prefix_scan(op, Op::kAdd, kCount, {rows}, 0, [&](const Index& i) { return counts({iterations, i[0]}); });
  return std::vector{boxes, ends,
                     op.map(kCount, {}, [&](const Index&) { return branch(below(rows, 1), 0, ends({rows - 1})); })};
}

// The third piece lists (image, class, box) for each kept box. It finds the row by binary search in the prefix sum.
Outputs list_boxes(Call& op) {
  const Value& boxes = op.input(0);
  const Value& ends = op.input(1);
  const Dim& classes = op.input(4).shape[1];
  return op.map(DataType::kInt64, {max(op.host_size(2), 0), 3}, [&](const Index& i) {
    const Dim row = Dim::of(partition_point(op, ends.shape[0], ends.shape[0],
                                            [&](const Dim& r) { return !below(i[0], Dim::of(ends({r}))); }));
    const Dim start = Dim::of(branch(below(row, 1), 0, ends({row - 1})));
    return pick(std::array{floor_div(row, classes), mod(row, classes), Dim::of(boxes({row, i[0] - start}))}, i[1]);
  });
}

}  // namespace

Operators non_max_suppression_operators() {
  return in_pieces({"NonMaxSuppression", 10, {DataType::kFloat32}, Signature(5, 1, "center_point_box")},
                   {{"NonMaxSuppression (rank)", 0, rank_boxes},
                    {"NonMaxSuppression (choose)", 3, suppress},
                    {"NonMaxSuppression (list)", 3, list_boxes}});
}

}  // namespace pumice::ops
