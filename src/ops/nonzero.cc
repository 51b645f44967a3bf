// NonZero. Its output's size depends on data, so it is two nodes in two stages: one counts, and one fills.
#include "ops/generators.h"
#include "ops/node_builder.h"
#include "ops/registry.h"

namespace pumice::ops {
namespace {

// Workgroups count blocks of this many elements side by side.
constexpr int64_t kBlock = 2048;

// A scalar counts as a list of one, as on the CPU provider.
Shape listed_shape(const Value& x) { return x.rank() == 0 ? Shape{1} : x.shape; }

Expr is_set(const Value& x, const Dim& position) { return cast(x(unflatten(position, x.shape)), DataType::kBool); }

Outputs lower_nonzero(Call& op) {
  const Node& node = op.node();
  const auto part = [&](const char* name) { return fmt::format("{}\n{}", node.outputs[0], name); };
  const std::vector<std::string> counts{part("in block"), part("in blocks"), part("total")};
  const std::string domain(kInternalDomain);
  return Model{.nodes = {{node.name, domain, "NonZeroCount", 1, node.inputs, counts},
                         {node.name, domain, "NonZeroFill", 1, ir::join(node.inputs, counts), node.outputs}}};
}

Outputs lower_count(Call& op) {
  const Value& x = op.input(0);
  const Dim size = element_count(x.shape);
  const Dim blocks = floor_div(size, kBlock) + 1;

  NodeBuilder inner(op);
  const Index at{inner.keep(blocks), inner.reduce(kBlock)};
  const Dim position = at[0] * kBlock + at[1];
  const Expr one_if_set = branch(below(position, size), cast(is_set(x, position), DataType::kInt32), 0);
  const Value in_block = inner.store(DataType::kInt32, at, inner.running(Op::kAdd, one_if_set));

  NodeBuilder outer(op);
  const Dim block = outer.reduce(blocks);
  const Value in_blocks = outer.store(DataType::kInt64, {block},
                                      outer.running(Op::kAdd, cast(in_block({block, kBlock - 1}), DataType::kInt64)));
  const Value total = op.map(DataType::kInt64, {}, [&](const Index&) { return in_blocks({blocks - 1}); });
  return std::vector{in_block, in_blocks, total};
}

Outputs lower_fill(Call& op) {
  const Value& x = op.input(0);
  const Value& in_block = op.input(1);
  const Value& in_blocks = op.input(2);
  const Dim total = max(Dim::of(op.host_scalar(3)), 0);
  const Shape shape = listed_shape(x);

  NodeBuilder node(op);
  const Dim axis = node.keep(std::ssize(shape));
  const Dim position = node.keep(element_count(shape));
  const Dim block = floor_div(position, kBlock);
  const Expr later_in_block = in_block({block, kBlock - 1}) - in_block({block, mod(position, kBlock)});
  const Dim slot = Dim::of(in_blocks({block}) - cast(later_in_block, DataType::kInt64) - 1);
  // The bound matters only if another thread changes the input between the stages.
  node.only_if(is_set(x, position) & within(slot, total));
  return node.store(DataType::kInt64, {std::ssize(shape), total}, {axis, slot}, pick(unflatten(position, shape), axis));
}

}  // namespace

Operators nonzero_operators() {
  return {
      {"NonZero", 9, kAnyType, lower_nonzero},
      {.name = "NonZeroCount", .types = kAnyType, .lower = lower_count, .domain = kInternalDomain},
      {.name = "NonZeroFill", .types = kAnyType, .lower = lower_fill, .domain = kInternalDomain},
  };
}

}  // namespace pumice::ops
