// LayerNorm and RMSNorm, alone and after a residual addition or BERT's embeddings.
#include "ops/nn/layer_norm.h"

#include "ops/lowering/checks.h"
#include "ops/lowering/node_builder.h"
#include "ops/lowering/operator.h"
#include "ops/nn/moments.h"

namespace pumice::ops {
namespace {

Normalized normalize_input_rows(Call& op, bool centres) {
  const Value& x = op.input(0);
  return normalize_rows(op, x,
                        {.axis = op.axis(op.integer("axis", -1), x.rank()),
                         .centres = centres,
                         .epsilon = op.real("epsilon", 1e-5F),
                         .scale = op.input(1),
                         .bias = optional_input(op, 2),
                         .statistics_type = op.type("stash_type", DataType::kFloat32)});
}

Outputs lower_layer_normalization(Call& op) {
  const auto [y, mean, inverse_deviation] = normalize_input_rows(op, true);
  return std::vector{y, mean, inverse_deviation};
}

Outputs lower_rms_normalization(Call& op) {
  const auto [y, mean, inverse_deviation] = normalize_input_rows(op, false);
  return std::vector{y, inverse_deviation};
}

LayerNorm over_last_axis(Call& op, const Shape& shape, size_t scale, std::optional<Value> bias) {
  require_shape(op, op.input(scale), {shape.back()}, "gamma");
  if (bias) require_shape(op, *bias, {shape.back()}, "beta");
  return {.axis = static_cast<int>(shape.size()) - 1,
          .epsilon = op.real("epsilon", 1e-12F),
          .scale = op.input(scale),
          .bias = std::move(bias)};
}

// A residual addition and then a LayerNorm, or an RMSNorm if it does not centre.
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
    // The sum is written twice. The norm's copy is not rounded to the input's type, and fuses into the norm's kernel
    // whether or not the model also uses the sum as an output.
    const auto [y, mean, inverse_deviation] = normalize_rows(op, sum(evaluated_as(x.type)), norm);
    return std::vector{y, mean, inverse_deviation, sum(x.type)};
  };
}

// The output mask_index: the number of ones in each row of the mask.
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

}  // namespace

Normalized normalize_rows(Call& op, const Value& x, const LayerNorm& norm) {
  NodeBuilder node(op);
  const Index i = node.loop_over(x.shape, axes_from(norm.axis, x.rank()));
  const Expr element = x(i);
  const auto [mean, variance] =
      norm.centres ? moments(node, element) : Moments{0, node.sum(element * element) / node.count(element.type())};
  const Expr inverse_deviation = 1 / sqrt(variance + norm.epsilon);

  const Expr scale = op.broadcast_to(norm.scale, x.shape)(i);
  Expr y = cast((element - mean) * inverse_deviation, scale.type()) * scale;
  if (norm.bias) y = y + op.broadcast_to(*norm.bias, x.shape)(i);
  const Index row = join(slice(i, 0, norm.axis), Index(x.rank() - norm.axis));
  return {node.store(norm.scale.type, i, y), node.store(norm.statistics_type, row, mean),
          node.store(norm.statistics_type, row, inverse_deviation)};
}

Operators layer_norm_operators() {
  return {
      {"LayerNormalization", 1, kFloats, Signature(3, 3, "axis epsilon stash_type"), lower_layer_normalization},
      {"RMSNormalization", 23, kFloats, Signature(2, 1, "axis epsilon stash_type"), lower_rms_normalization},
      {"SimplifiedLayerNormalization", 1, kFloats, Signature(2, 2, "axis epsilon stash_type"), lower_rms_normalization},
      microsoft({"EmbedLayerNormalization", 1, kIntegers, Signature(9, 3, "epsilon mask_index_type"),
                 lower_embed_layer_normalization}),
      microsoft({"SkipLayerNormalization", 1, kFloats, Signature(5, 4, "epsilon"), skip_normalization(true)}),
      microsoft(
          {"SkipSimplifiedLayerNormalization", 1, kFloats, Signature(4, 4, "epsilon"), skip_normalization(false)}),
  };
}

}  // namespace pumice::ops
