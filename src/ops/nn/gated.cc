// com.microsoft's small gated operators, which hybrid language models have around their linear attention.
#include "ops/lowering/checks.h"
#include "ops/lowering/node_builder.h"
#include "ops/lowering/operator.h"
#include "ops/lowering/scalar_functions.h"

namespace pumice::ops {
namespace {

Value projected_gate(Call& op) {
  const Value& x = op.input(2);
  op.require(x.rank() >= 1, "the gate is a scalar");
  require_shape(op, op.input(3), {x.shape.back(), 1}, "gate_weight");
  NodeBuilder node(op);
  const Index row = node.keep(slice(x.shape, 0, x.rank() - 1));
  const Dim one = node.keep(1);
  const Dim k = node.reduce(x.shape.back());
  const Value sums = node.store(x.type, join(row, {one}), node.sum(x(join(row, {k})) * op.input(3)({k, 0})));
  return op.map(x.type, sums.shape, [&](const Index& i) { return sigmoid(sums(i)); });
}

Outputs lower_gated_add(Call& op) {
  const Value& x = op.input(0);
  op.require(x.rank() >= 1, "X is a scalar");
  const auto of_row = [&](const Index& i, const Dim& last) { return join(slice(i, 0, x.rank() - 1), {last}); };
  require_shape(op, op.input(1), x.shape, "Y");
  const Value gate = op.has_input(3) ? projected_gate(op) : op.input(2);
  require_shape(op, gate, of_row(x.shape, 1), "the gate");
  return op.map(x.type, x.shape,
                [&](const Index& i) { return x(i) + cast(op.input(1)(i) * gate(of_row(i, 0)), x.type); });
}

Outputs lower_gated_rms_norm(Call& op) {
  const Value& x = op.input(0);
  const Value& scale = op.input(1);
  op.require(x.rank() >= 1, "X is a scalar");
  require_rank(scale, 1, "scale");
  require_shape(op, op.input(2), x.shape, "the gate");
  const std::string activation = op.text("activation", "silu");
  op.require(activation == "silu" || activation == "swish" || activation == "sigmoid", "activation '{}' is unknown",
             activation);

  NodeBuilder node(op);
  const Index row = node.keep(slice(x.shape, 0, x.rank() - 1));
  const Dim head = node.keep(divide_evenly(op, x.shape.back(), scale.shape[0], "the last size of X"));
  const Dim channel = node.reduce(scale.shape[0]);
  const Index i = join(row, {head * scale.shape[0] + channel});
  const Expr mean_square = node.sum(x(i) * x(i)) / node.count(x(i).type());
  const Expr gate = activation == "sigmoid" ? sigmoid(op.input(2)(i)) : silu(op.input(2)(i));
  return node.store(x.type, x.shape, i,
                    x(i) * (1 / sqrt(mean_square + op.real("epsilon", 1e-5F))) * scale({channel}) * gate);
}

Outputs lower_linear_attention_gate(Call& op) {
  const Value& a = op.input(0);
  op.require(a.rank() >= 1, "a is a scalar");
  require_shape(op, op.input(1), {a.shape.back()}, "dt_bias");
  require_shape(op, op.input(2), {a.shape.back()}, "decay_scale");
  std::vector outputs{op.map(a.type, a.shape, [&](const Index& i) {
    return op.input(2)({i.back()}) * softplus(a(i) + op.input(1)({i.back()}));
  })};
  if (!op.wants_output(1)) return outputs;
  require_shape(op, op.input(3), a.shape, "b");
  outputs.push_back(op.map(a.type, a.shape, [&](const Index& i) { return sigmoid(op.input(3)(i)); }));
  return outputs;
}

}  // namespace

Operators gated_operators() {
  return {
      microsoft({"GatedAdd", 1, kFloats, Signature(4, 1), lower_gated_add}),
      microsoft({"GatedRMSNorm", 1, kFloats, Signature(3, 1, "activation epsilon"), lower_gated_rms_norm}),
      microsoft({"LinearAttentionGate", 1, kFloats, Signature(4, 2), lower_linear_attention_gate}),
  };
}

}  // namespace pumice::ops
