#include "ops/scatter.h"

#include "ops/checks.h"
#include "ops/node_builder.h"
#include "ops/registry.h"
#include "ops/sorting.h"

namespace pumice::ops {
namespace {

// Each round of a segmented scan combines 2^kRoundBits totals.
constexpr int kRoundBits = 3;

// The same updates ordered by slot, each combined with those before it in its slot. No float is added atomically.
Updates accumulated(Call& op, const Updates& updates, const Shape& slot_shape, DataType type, bool has_many_slots) {
  const DataType slot_type = has_many_slots ? DataType::kUint64 : DataType::kUint32;
  const Value given =
      op.map(slot_type, {updates.count}, [&](const Index& n) { return Expr::size(updates.slot(n[0])); });
  const Value order =
      sorted_order(op, 1, updates.count, updates.count, [&](const Dim&, const Dim& n) { return given({n}); });
  const Value slots =
      op.map(slot_type, given.shape, [&](const Index& n) { return given({Dim::of(order({0, n[0]}))}); });

  // Rounds read one half and write the other.
  Value totals = op.state(type, join({2, updates.count}, slot_shape),
                          [&](const Index& i) { return updates.value(Dim::of(order({0, i[1]})), slice(i, 2)); });
  const Dim rounds = rounds_to_cover(updates.count, 1 << kRoundBits);
  op.repeat(rounds, [&](const Dim& round) {
    NodeBuilder node(op);
    const Dim n = node.keep(updates.count);
    const Index in_slot = node.keep(slot_shape);
    const auto total_at = [&](const Dim& m) { return totals(join({mod(round, 2), m}, in_slot)); };
    Expr total = total_at(n);
    for (int back = 1; back < 1 << kRoundBits; ++back) {
      const Dim m = n - min(back * doubling(round, kRoundBits), updates.count);
      const Expr is_same_slot = branch(below(m, 0), ir::truth(false), equal(slots({m}), slots({n})));
      total =
          ir::apply(*updates.combine, {branch(is_same_slot, total_at(m), identity_of(*updates.combine, type)), total});
    }
    totals = node.update(totals, join({1 - mod(round, 2), n}, in_slot), total);
  });
  return {updates.count, updates.slot_axes, [=](const Dim& n) { return Dim::of(slots({n})); },
          [=](const Dim& n, const Index& in_slot) { return totals(join({mod(rounds, 2), n}, in_slot)); },
          updates.combine};
}

std::optional<Op> reduction_of(const Call& op) {
  const std::string name = op.text("reduction", "none");
  const bool is_logical = op.input(0).type == DataType::kBool;
  if (name == "none") return std::nullopt;
  if (name == "max" || (name == "add" && is_logical)) return Op::kMax;
  if (name == "min") return Op::kMin;
  op.require(name == "add" || name == "mul", "reduction '{}' is unknown", name);
  return name == "add" ? Op::kAdd : Op::kMul;
}

Outputs lower_scatter_elements(Call& op) {
  const Value& data = op.input(0);
  const Value& indices = op.input(1);
  const Value& values = op.input(2);
  const int axis = op.axis(op.integer("axis", 0), data.rank());
  require_rank(indices, data.rank(), "indices");
  require_shape(op, values, indices.shape, "updates");
  for (int other = 0; other < data.rank(); ++other) {
    op.require(other == axis || op.at_most(indices.shape[other], data.shape[other]),
               "the indices are larger than the data on axis {}", other);
  }
  const auto slot = [&](const Dim& n) {
    Index i = unflatten(n, indices.shape);
    i[axis] = checked_index(indices(i), data.shape[axis], op.site());
    return flatten(i, data.shape);
  };
  const auto value = [&](const Dim& n, const Index&) { return values(unflatten(n, values.shape)); };
  return scattered(op, data, {element_count(indices.shape), data.rank(), slot, value, reduction_of(op)});
}

Outputs lower_scatter_nd(Call& op) {
  const Value& data = op.input(0);
  const Value& indices = op.input(1);
  const Value& values = op.input(2);
  op.require(indices.rank() >= 1, "the indices are a scalar");
  const int64_t picks = op.pin(indices.shape.back());
  op.require(picks <= data.rank(), "an index has {} coordinates, too many for the data", picks);
  const Shape list = slice(indices.shape, 0, indices.rank() - 1);
  require_shape(op, values, join(list, slice(data.shape, picks)), "updates");
  const auto slot = [&](const Dim& n) {
    Index i;
    for (int64_t pick = 0; pick < picks; ++pick) {
      i.push_back(checked_index(indices(join(unflatten(n, list), {pick})), data.shape[pick], op.site()));
    }
    return flatten(i, slice(data.shape, 0, picks));
  };
  const auto value = [&](const Dim& n, const Index& in_slot) { return values(join(unflatten(n, list), in_slot)); };
  return scattered(op, data, {element_count(list), static_cast<int>(picks), slot, value, reduction_of(op)});
}

Shape unpooled_shape(Call& op) {
  Shape shape = op.input(0).shape;
  op.require(shape.size() >= 3, "the input must have rank 3 or more");
  if (op.has_input(2)) {
    const Shape given = op.host_sizes(2);
    op.require(given.size() == shape.size(), "output_shape has {} entries for rank {}", given.size(), shape.size());
    return given;
  }
  const size_t rank = shape.size() - 2;
  const auto kernel = list_attribute(op, "kernel_shape", rank, 1);
  const auto strides = list_attribute(op, "strides", rank, 1);
  const auto pads = list_attribute(op, "pads", 2 * rank, 0);
  for (size_t i = 0; i < rank; ++i)
    shape[i + 2] = (shape[i + 2] - 1) * strides[i] + kernel[i] - pads[i] - pads[rank + i];
  return shape;
}

Outputs lower_max_unpool(Call& op) {
  const Value& x = op.input(0);
  const Value& indices = op.input(1);
  require_shape(op, indices, x.shape, "the indices");
  const Shape shape = unpooled_shape(op);
  for (const Dim& size : shape) op.require(op.at_most(0, size), "size {} is negative", op.value_of(size));
  const Value zeros = op.map(x.type, shape, [](const Index&) { return Expr(0); });
  const auto slot = [&](const Dim& n) {
    return checked_position(op, indices(unflatten(n, x.shape)), element_count(zeros.shape), "the indices");
  };
  const auto value = [&](const Dim& n, const Index&) { return x(unflatten(n, x.shape)); };
  return scattered(op, zeros, {element_count(x.shape), zeros.rank(), slot, value});
}

}  // namespace

// The updates only bid for their slots, with their numbers. The result is then a gather, which fuses like any other.
// A single update has no rival, so it is a choice between two values.
Value scattered(Call& op, const Value& data, const Updates& updates) {
  if (op.equals(updates.count, 0)) return data;
  const Shape slots = slice(data.shape, 0, updates.slot_axes);
  op.require(op.at_most(1, element_count(slots)), "an index is out of range for an axis of size 0");
  op.require(op.at_most(updates.count, INT32_MAX), "{} updates are above the limit of 2^31",
             op.value_of(updates.count));
  const DataType type = data.type == DataType::kBool ? DataType::kUint8 : evaluated_as(data.type);
  const auto updated = [&](const Index& i, const Expr& value) {
    if (!updates.combine) return value;
    return cast(ir::apply(*updates.combine, {cast(data(i), type), cast(value, type)}), data(i).type());
  };
  const auto slot_of = [&](const Index& i) { return flatten(slice(i, 0, updates.slot_axes), slots); };
  if (updates.count == 1) {
    return op.map(data.type, data.shape, [&](const Index& i) {
      const Expr value = updated(i, updates.value(0, slice(i, updates.slot_axes)));
      return where(within(slot_of(i) - updates.slot(0), 1), value, data(i));
    });
  }

  const Updates last = updates.combine ? accumulated(op, updates, slice(data.shape, updates.slot_axes), type,
                                                     !op.at_most(element_count(slots), INT32_MAX))
                                       : updates;

  const Value vacant = op.state(DataType::kUint32, {element_count(slots)}, [](const Index&) { return Expr(0); });
  NodeBuilder bids(op);
  const Dim n = bids.keep(last.count);
  const Value winners = bids.update_to_largest(vacant, {last.slot(n)}, Expr::size(n + 1));
  return op.map(data.type, data.shape, [&](const Index& i) {
    const Expr winner = winners({slot_of(i)});
    // The data stays outside the branch. On both sides of it, a chain of fused scatters would double at each link.
    const Expr update = branch(equal(winner, 0), 0, last.value(Dim::of(winner) - 1, slice(i, last.slot_axes)));
    return where(equal(winner, 0), data(i), updated(i, update));
  });
}

Operators scatter_operators() {
  return {
      {"MaxUnpool", 9, kFloats, lower_max_unpool},
      {"Scatter", 9, kAnyType, lower_scatter_elements},
      {"ScatterElements", 11, kAnyType, lower_scatter_elements},
      {"ScatterND", 11, kAnyType, lower_scatter_nd},
  };
}

}  // namespace pumice::ops
