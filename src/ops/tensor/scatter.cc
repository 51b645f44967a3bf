// ScatterElements, ScatterND and TensorScatter.
#include "ops/tensor/scatter.h"

#include "ops/algorithms/sort.h"
#include "ops/lowering/checks.h"
#include "ops/lowering/node_builder.h"
#include "ops/lowering/operator.h"

namespace pumice::ops {
namespace {

// Each iteration of the segmented scan combines 2^kRadixBits partial results.
constexpr int kRadixBits = 3;

// Sorts the updates by slot, and combines each with those before it in its slot, so that the last one holds the slot's
// total. This is a segmented Hillis-Steele scan. Unlike atomic float additions, it gives the same bits in every run.
Updates combined_by_slot(Call& op, const Updates& updates, const Shape& slot_shape, DataType type,
                         bool has_many_slots) {
  const DataType slot_type = has_many_slots ? DataType::kUint64 : DataType::kUint32;
  const Value given =
      op.map(slot_type, {updates.count}, [&](const Index& n) { return Expr::size(updates.slot(n[0])); });
  const Value order =
      argsort(op, 1, updates.count, updates.count, [&](const Dim&, const Dim& n) { return given({n}); });
  const Value slots =
      op.map(slot_type, given.shape, [&](const Index& n) { return given({Dim::of(order({0, n[0]}))}); });

  // Double buffering: an iteration reads totals[iteration % 2], and writes the other half.
  Value totals = op.state(type, join({2, updates.count}, slot_shape),
                          [&](const Index& i) { return updates.value(Dim::of(order({0, i[1]})), slice(i, 2)); });
  const Dim iterations = ceil_log(updates.count, 1 << kRadixBits);
  op.repeat(iterations, [&](const Dim& iteration) {
    NodeBuilder node(op);
    const Dim n = node.keep(updates.count);
    const Index in_slot = node.keep(slot_shape);
    const auto total_at = [&](const Dim& m) { return totals(join({mod(iteration, 2), m}, in_slot)); };
    Expr total = total_at(n);
    for (int back = 1; back < 1 << kRadixBits; ++back) {
      const Dim m = n - min(back * power_of_two(iteration * kRadixBits), updates.count);
      const Expr is_same_slot = branch(below(m, 0), ir::truth(false), equal(slots({m}), slots({n})));
      total =
          ir::apply(*updates.combine, {branch(is_same_slot, total_at(m), identity_of(*updates.combine, type)), total});
    }
    totals = node.update(totals, join({1 - mod(iteration, 2), n}, in_slot), total);
  });
  return {updates.count, updates.slot_axes, [=](const Dim& n) { return Dim::of(slots({n})); },
          [=](const Dim& n, const Index& in_slot) { return totals(join({mod(iterations, 2), n}, in_slot)); },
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

// TensorScatter writes new keys or values into a KV cache, in place if the user binds one buffer as input and output.
Outputs lower_tensor_scatter(Call& op) {
  const Value& past = op.input(0);
  const Value& update = op.input(1);
  const int axis = op.axis(op.integer("axis", -2), past.rank());
  op.require(axis != 0, "the axis is that of the batch");
  const std::string mode = op.text("mode", "linear");
  op.require(mode == "linear" || mode == "circular", "mode is '{}', not 'linear' or 'circular'", mode);
  require_rank(update, past.rank(), "the update");
  Shape expected = past.shape;
  const Dim& count = expected[axis] = update.shape[axis];
  const Dim& capacity = past.shape[axis];
  require_shape(op, update, expected, "the update");
  op.require(op.at_most(count, capacity), "the update is longer than the cache");
  if (op.has_input(2)) require_shape(op, op.input(2), {past.shape[0]}, "write_indices");

  const Value cache = op.continued(past, past.shape, past);
  NodeBuilder node(op);
  const Index i = node.keep(update.shape);
  const Expr first = op.has_input(2) ? op.input(2)({i[0]}) : Expr::size(0);
  Index position = i;
  if (mode == "linear") {
    position[axis] = i[axis] + checked_position(op, first, capacity - count + 1, "write_indices");
  } else {
    // The write index is reduced by the capacity as an int64 first, since the shader's indices may have only 32 bits.
    const Expr period = Expr::size(max(capacity, 1));
    position[axis] = mod(i[axis] + Dim::of(first - first / period * period), capacity);
  }
  node.only_if(ir::truth(true));
  return node.update(cache, position, update(i));
}

}  // namespace

// Finds each slot's last writer by atomicMax: update n stores n + 1 in a table with an entry for each slot, where 0
// means that none has. The result is then a gather through that table, and fuses with its readers like any other. A
// single update needs no table.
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

  const Updates last = updates.combine ? combined_by_slot(op, updates, slice(data.shape, updates.slot_axes), type,
                                                          !op.at_most(element_count(slots), INT32_MAX))
                                       : updates;

  const Value no_writers = op.state(DataType::kUint32, {element_count(slots)}, [](const Index&) { return Expr(0); });
  NodeBuilder node(op);
  const Dim n = node.keep(last.count);
  const Value last_writers = node.update_by_atomic_max(no_writers, {last.slot(n)}, Expr::size(n + 1));
  return op.map(data.type, data.shape, [&](const Index& i) {
    const Expr writer = last_writers({slot_of(i)});
    // The load of the data stays outside the branch. If both sides had it, the expression for a chain of fused scatters
    // would double in size with each scatter.
    const Expr update = branch(equal(writer, 0), 0, last.value(Dim::of(writer) - 1, slice(i, last.slot_axes)));
    return where(equal(writer, 0), data(i), updated(i, update));
  });
}

Operators scatter_operators() {
  return {
      {"Scatter", 9, kAnyType, Signature(3, 1, "axis"), lower_scatter_elements},
      {"ScatterElements", 11, kAnyType, Signature(3, 1, "axis reduction"), lower_scatter_elements},
      {"ScatterND", 11, kAnyType, Signature(3, 1, "reduction"), lower_scatter_nd},
      {"TensorScatter", 24, kAnyType, Signature(3, 1, "axis mode"), lower_tensor_scatter},
  };
}

}  // namespace pumice::ops
