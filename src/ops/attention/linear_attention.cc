// LinearAttention, in its recurrent form. Each KV head has a state matrix, `memory`, and a loop on the device visits
// the tokens in order. A token decays the state (the gated rules), adds the outer product of its key and its value, and
// reads the state with its query. The delta rules first subtract from the value what the state recalls for that key.
#include "ops/lowering/checks.h"
#include "ops/lowering/node_builder.h"
#include "ops/lowering/operator.h"

namespace pumice::ops {
namespace {

Outputs lower_linear_attention(Call& op) {
  const Value& query = op.input(0);
  const Value& key = op.input(1);
  const Value& value = op.input(2);
  const std::string rule = op.text("update_rule", "gated_delta");
  const bool decays = rule == "gated" || rule == "gated_delta";
  const bool corrects = rule == "delta" || rule == "gated_delta";
  op.require(decays || corrects || rule == "linear", "update_rule '{}' is unknown", rule);
  op.require(op.has_input(4) == decays && op.has_input(5) == corrects, "decay and beta do not suit the rule '{}'",
             rule);

  require_rank(query, 3, "query");
  require_rank(value, 3, "value");
  const int64_t heads = count_attribute(op, "kv_num_heads");
  const int64_t query_heads = count_attribute(op, "q_num_heads");
  const Dim group_size = divide_evenly(op, query_heads, heads, "q_num_heads");
  const Dim head_size = divide_evenly(op, query.shape[2], query_heads, "the query's width");
  const Dim value_size = divide_evenly(op, value.shape[2], heads, "the value's width");
  const Dim& batch = query.shape[0];
  const Dim& tokens = query.shape[1];
  const Shape memory_shape{batch, heads, head_size, value_size};
  const auto has_last_size = [&](size_t input, const Dim& size) {
    return op.input(input).rank() == 3 && op.equals(op.input(input).shape[2], size);
  };
  const bool decays_by_head = decays && has_last_size(4, heads);
  const bool shares_beta = corrects && has_last_size(5, 1);
  require_shape(op, key, {batch, tokens, heads * head_size}, "key");
  require_shape(op, value, {batch, tokens, heads * value_size}, "value");
  if (op.has_input(3)) require_shape(op, op.input(3), memory_shape, "past_state");
  if (decays) require_shape(op, op.input(4), {batch, tokens, heads * (decays_by_head ? 1 : head_size)}, "decay");
  if (corrects) require_shape(op, op.input(5), {batch, tokens, shares_beta ? 1 : heads}, "beta");
  const float given_scale = op.real("scale", 0);
  const Expr scale = given_scale != 0 ? given_scale : 1 / sqrt(cast(Expr::size(head_size), DataType::kFloat32));

  Value memory =
      op.state(DataType::kFloat32, memory_shape, [&](const Index& i) { return op.has_input(3) ? op.input(3)(i) : 0; });
  Value output = op.state(query.type, {batch, tokens, query_heads * value_size}, [](const Index&) { return Expr(0); });
  op.repeat(tokens, [&](const Dim& t) {
    const auto key_at = [&](const Index& i) { return key({i[0], t, i[1] * head_size + i[2]}); };
    const auto decayed = [&](const Index& i) {
      return decays ? memory(i) * exp(op.input(4)({i[0], t, decays_by_head ? i[1] : i[1] * head_size + i[2]}))
                    : memory(i);
    };
    Formula written = [&](const Index& i) { return value({i[0], t, i[1] * value_size + i[2]}); };
    if (corrects) {
      NodeBuilder recall(op);
      const Index i = recall.loop_over(memory_shape, {2});
      const Index at{i[0], i[1], i[3]};
      const Expr beta = op.input(5)({i[0], t, shares_beta ? 0 : i[1]});
      written = recall.store(DataType::kFloat32, at, beta * (written(at) - recall.sum(decayed(i) * key_at(i))));
    }

    NodeBuilder write(op);
    const Index i = write.keep(memory_shape);
    memory = write.update(memory, i, decayed(i) + key_at(i) * written({i[0], i[1], i[3]}));

    NodeBuilder read(op);
    const Index j = read.loop_over({batch, query_heads, head_size, value_size}, {2});
    const Expr term =
        query({j[0], t, j[1] * head_size + j[2]}) * memory({j[0], floor_div(j[1], group_size), j[2], j[3]});
    output = read.update(output, {j[0], t, j[1] * value_size + j[3]}, scale * read.sum(term));
  });
  return std::vector{output, op.map(op.has_input(3) ? op.input(3).type : query.type, memory_shape, memory)};
}

}  // namespace

Operators linear_attention_operators() {
  return {
      {"LinearAttention", 27, kFloats, Signature(6, 2, "chunk_size kv_num_heads q_num_heads scale update_rule"),
       lower_linear_attention},
  };
}

}  // namespace pumice::ops
