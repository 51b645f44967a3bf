// What surrounds attention in a transformer: embeddings, residual norms, and state that passes from step to step.
#include "ops/checks.h"
#include "ops/functions.h"
#include "ops/normalization.h"
#include "ops/registry.h"

namespace pumice::ops {
namespace {

LayerNorm over_last_axis(Call& op, const Shape& shape, size_t scale, std::optional<Value> bias) {
  require_shape(op, op.input(scale), {shape.back()}, "gamma");
  if (bias) require_shape(op, *bias, {shape.back()}, "beta");
  return {.axis = static_cast<int>(shape.size()) - 1,
          .epsilon = op.real("epsilon", 1e-12F),
          .scale = op.input(scale),
          .bias = std::move(bias)};
}

Lowering skip_normalization(bool centres) {
  return [=](Call& op) {
    const Value& x = op.input(0);
    op.require(x.rank() >= 1, "the input is a scalar");
    const Formula skip = op.broadcast_to(op.input(1), x.shape);
    const std::optional<Value> bias = optional_input(op, centres ? 4 : 3);
    if (bias) require_shape(op, *bias, {x.shape.back()}, "the bias");
    const auto sum = [&](DataType type) {
      return op.map(type, x.shape, [&](const Index& i) { return x(i) + skip(i) + (bias ? (*bias)({i.back()}) : 0); });
    };
    LayerNorm norm = over_last_axis(op, x.shape, 2, centres ? optional_input(op, 3) : std::nullopt);
    norm.centres = centres;
    // The norm has its own sum, which it neither rounds nor waits for.
    const auto [y, mean, inverse_deviation] = normalize_rows(op, sum(evaluated_as(x.type)), norm);
    return std::vector{y, mean, inverse_deviation, sum(x.type)};
  };
}

// The number of words in each row of the mask.
Value count_words(Call& op, const Shape& tokens) {
  if (!op.has_input(7)) return op.map(DataType::kInt32, {tokens[0]}, [](const Index&) { return Expr(0); });
  require_shape(op, op.input(7), tokens, "the mask");
  NodeBuilder node(op);
  const Index i = node.loop_over(tokens, {1});
  return node.store(DataType::kInt32, {i[0]}, node.sum(cast(equal(op.input(7)(i), 1), DataType::kInt32)));
}

Outputs lower_embed_layer_normalization(Call& op) {
  const Value& ids = op.input(0);
  const Value& words = op.input(2);
  require_rank(ids, 2, "input_ids");
  require_rank(words, 2, "word_embedding");
  op.require(op.has_input(1) == op.has_input(4), "segment_ids and segment_embedding must come together");
  const Shape shape = join(ids.shape, {words.shape[1]});
  const Value sum = op.map(words.type, shape, [&](const Index& i) {
    const auto look_up = [&](const Value& table, const Expr& row, const char* name) {
      require_rank(table, 2, name);
      op.unify(table.shape[1], shape[2], "the hidden sizes of the embeddings");
      require_elements(op, table, shape, name);
      return table({checked_position(op, row, table.shape[0], name), i[2]});
    };
    const auto id_in = [&](size_t input) { return op.broadcast_to(op.input(input), ids.shape)({i[0], i[1]}); };
    const Expr placed = look_up(words, id_in(0), "word_embedding") +
                        look_up(op.input(3), op.has_input(8) ? id_in(8) : Expr::size(i[1]), "position_embedding");
    return op.has_input(1) ? placed + look_up(op.input(4), id_in(1), "segment_embedding") : placed;
  });
  return std::vector{normalize_rows(op, sum, over_last_axis(op, shape, 5, op.input(6))).y, count_words(op, ids.shape),
                     sum};
}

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
    // In 64 bits first, since an index may be narrower.
    const Expr period = Expr::size(max(capacity, 1));
    position[axis] = mod(i[axis] + Dim::of(first - first / period * period), capacity);
  }
  node.only_if(ir::truth(true));
  return node.update(cache, position, update(i));
}

Outputs lower_causal_conv_with_state(Call& op) {
  const Value& x = op.input(0);
  const Value& weight = op.input(1);
  require_rank(x, 3, "the input");
  require_rank(weight, 3, "the weights");
  require_shape(op, weight, {x.shape[1], 1, weight.shape[2]}, "the weights");
  op.require(op.at_most(1, weight.shape[2]), "the kernel is empty");
  const Shape state{x.shape[0], x.shape[1], weight.shape[2] - 1};
  if (op.has_input(2)) require_shape(op, op.input(2), {x.shape[1]}, "the bias");
  if (op.has_input(3)) require_shape(op, op.input(3), state, "past_state");
  const std::string activation = op.text("activation", "none");
  op.require(activation == "none" || activation == "silu" || activation == "swish", "activation '{}' is unknown",
             activation);
  // The state and then the input.
  const auto sample = [&](const Index& i, const Dim& time) {
    return branch(below(time, state[2]), op.has_input(3) ? op.input(3)({i[0], i[1], time}) : 0,
                  x({i[0], i[1], time - state[2]}));
  };

  NodeBuilder node(op);
  const Index i = node.keep(x.shape);
  const Dim tap = node.reduce(weight.shape[2]);
  const Expr y = node.sum(sample(i, i[2] + tap) * weight({i[1], 0, tap})) + (op.has_input(2) ? op.input(2)({i[1]}) : 0);
  return std::vector{node.store(x.type, i, activation == "none" ? y : y * sigmoid(y)),
                     op.map(x.type, state, [&](const Index& at) { return sample(at, x.shape[2] + at[2]); })};
}

}  // namespace

Operators transformer_operators() {
  return {
      {"CausalConvWithState", 27, kFloats, lower_causal_conv_with_state},
      {"TensorScatter", 24, kAnyType, lower_tensor_scatter},
      {"EmbedLayerNormalization", 1, kIntegers, lower_embed_layer_normalization, nullptr, kMicrosoftDomain},
      {"SkipLayerNormalization", 1, kFloats, skip_normalization(true), nullptr, kMicrosoftDomain},
      {"SkipSimplifiedLayerNormalization", 1, kFloats, skip_normalization(false), nullptr, kMicrosoftDomain},
  };
}

}  // namespace pumice::ops
