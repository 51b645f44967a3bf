#include "ops/compaction.h"

#include "ops/functions.h"
#include "ops/node_builder.h"
#include "ops/scan.h"

namespace pumice::ops {
namespace {

Outputs count_nonzero(Call& op) {
  const Value& x = op.input(0);
  const auto [running, total] = tally(op, element_count(x.shape), [&](const Dim& place) {
    return cast(x(unflatten(place, x.shape)), DataType::kBool);
  });
  return std::vector{running, total};
}

// A scalar counts as a list of one, as on the CPU provider.
Outputs list_nonzero(Call& op) {
  const Value places = chosen_places(op, 0);
  const Shape shape = op.input(2).rank() == 0 ? Shape{1} : op.input(2).shape;
  return op.map(DataType::kInt64, {std::ssize(shape), places.shape[0]},
                [&](const Index& i) { return pick(unflatten(Dim::of(places({i[1]})), shape), i[0]); });
}

std::optional<int> axis_of(const Call& op, const Value& x) {
  const auto axis = op.find<int64_t>("axis");
  return axis ? std::optional(op.axis(*axis, x.rank())) : std::nullopt;
}

// Conditions past the end of the axis are ignored, as on the CPU provider.
Outputs count_conditions(Call& op) {
  const Value& x = op.input(0);
  const Value& condition = op.input(1);
  op.require(condition.rank() == 1, "the condition must have rank 1");
  const auto axis = axis_of(op, x);
  const auto [running, total] = tally(op, min(condition.shape[0], axis ? x.shape[*axis] : element_count(x.shape)),
                                      [&](const Dim& place) { return condition({place}); });
  return std::vector{running, total};
}

Outputs compress(Call& op) {
  const Value places = chosen_places(op, 0);
  const Value& x = op.input(2);
  const auto axis = axis_of(op, x);
  if (!axis)
    return op.map(x.type, places.shape, [&](const Index& i) { return x(unflatten(Dim::of(places(i)), x.shape)); });
  Shape shape = x.shape;
  shape[*axis] = places.shape[0];
  return op.map(x.type, shape, [&](Index i) {
    i[*axis] = Dim::of(places({i[*axis]}));
    return x(i);
  });
}

}  // namespace

Operators in_pieces(Operator row, const std::vector<Piece>& pieces) {
  row.lower = [pieces](Call& op) {
    const Node& whole = op.node();
    const auto named = std::ranges::max(whole.outputs);
    Model model;
    std::vector<std::string> carried;
    for (size_t n = 0; n < pieces.size(); ++n) {
      Node& piece = model.nodes.emplace_back(whole);
      piece.domain = kInternalDomain;
      piece.op = pieces[n].name;
      piece.part_of = describe(whole);
      piece.inputs = ir::join(std::exchange(carried, {}), whole.inputs);
      if (n + 1 == pieces.size()) break;
      for (size_t i = 0; i < pieces[n + 1].carried; ++i) carried.push_back(fmt::format("{}\n{}.{}", named, n, i));
      piece.outputs = carried;
    }
    return model;
  };
  Operators rows{row};
  for (const Piece& piece : pieces) {
    rows.push_back({.name = piece.name, .types = kAnyType, .lower = piece.lower, .domain = kInternalDomain});
  }
  return rows;
}

Tally tally(Call& op, const Dim& places, const std::function<Expr(const Dim&)>& is_chosen) {
  const DataType type = op.at_most(places, INT32_MAX) ? DataType::kInt32 : DataType::kInt64;
  const Value counts =
      running(op, Op::kAdd, type, {places}, 0, [&](const Index& i) { return cast(is_chosen(i[0]), type); });
  return {counts, op.map(type, {}, [&](const Index&) { return branch(below(places, 1), 0, counts({places - 1})); })};
}

Value chosen_places(Call& op, size_t first_input) {
  const Value& counts = op.input(first_input);
  const Dim total = max(op.host_size(first_input + 1), 0);
  NodeBuilder node(op);
  const Dim place = node.keep(counts.shape[0]);
  const Expr before = branch(below(place, 1), 0, counts({place - 1}));
  node.only_if(less(before, counts({place})));
  return node.store(counts.type, {total}, {Dim::of(before)}, Expr::size(place));
}

Operators compaction_operators() {
  return ir::join(in_pieces({"Compress", 9, kAnyType},
                            {{"Compress (count)", 0, count_conditions}, {"Compress (fill)", 2, compress}}),
                  in_pieces({"NonZero", 9, kAnyType},
                            {{"NonZero (count)", 0, count_nonzero}, {"NonZero (fill)", 2, list_nonzero}}));
}

}  // namespace pumice::ops
