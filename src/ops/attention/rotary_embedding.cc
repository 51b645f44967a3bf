// RotaryEmbedding, both ONNX's and com.microsoft's, and MRotaryEmbedding.
#include "ops/attention/rotary_embedding.h"

#include <algorithm>

#include "ops/attention/heads.h"
#include "ops/lowering/checks.h"
#include "ops/lowering/operator.h"

namespace pumice::ops {
namespace {

// Applies RoPE to input 0, which is either [batch, head, position, head size] or [batch, position, heads * head size].
Value rotate_input(Call& op, const Dim& heads, const std::function<Rope(const Shape& heads)>& rope_for) {
  const Value& x = op.input(0);
  op.require(x.rank() == 3 || x.rank() == 4, "the input must have rank 3 or 4");
  const Value split = x.rank() == 4 ? x : split_heads(op, x, heads);
  const Value rotated = apply_rope(op, split, rope_for(split.shape));
  return x.rank() == 4 ? rotated : merge_heads(op, rotated);
}

Formula of_token(const Formula& row) {
  return [=](const Index& i) { return row({i[0], i[1]}); };
}

Dim width_of(const Call& op, const Dim& head_size) {
  const int64_t width = op.integer("rotary_embedding_dim", 0);
  return width == 0 ? head_size : width;
}

Outputs lower_rotary_embedding(Call& op) {
  const Value& cosines = op.input(1);
  const Value& sines = op.input(2);
  const int64_t head_count = op.input(0).rank() == 3 ? count_attribute(op, "num_heads") : 0;
  return rotate_input(op, head_count, [&](const Shape& heads) {
    const Dim width = width_of(op, heads[3]);
    const Shape tokens{heads[0], heads[2]};
    require_rank(cosines, op.has_input(3) ? 2 : 3, "cos_cache");
    op.unify(2 * cosines.shape.back(), width, "twice the width of cos_cache and the size to rotate");
    if (op.has_input(3)) {
      return rope_from_tables(op, cosines, sines, width, op.flag("interleaved"),
                              of_token(op.broadcast_to(op.input(3), tokens)));
    }
    require_shape(op, sines, cosines.shape, "sin_cache");
    const Formula cosine = op.broadcast_to(cosines, join(tokens, {cosines.shape[2]}));
    const Formula sine = op.broadcast_to(sines, join(tokens, {cosines.shape[2]}));
    return Rope{width, op.flag("interleaved"), [=](const Dim& sequence, const Dim& position, const Dim& pair) {
                  return CosSin{cosine({sequence, position, pair}), sine({sequence, position, pair})};
                }};
  });
}

// For com.microsoft's. Without num_heads the whole head is rotated, so the head size is twice the width of the tables.
Dim head_count_of(Call& op) {
  const Value& x = op.input(0);
  if (const int64_t given = op.integer("num_heads", 0); x.rank() != 3 || given != 0) return given;
  op.require(op.integer("rotary_embedding_dim", 0) == 0, "rotary_embedding_dim needs num_heads");
  return divide_evenly(op, x.shape[2], 2 * op.input(2).shape[1], "the hidden size");
}

Outputs lower_microsoft_rotary_embedding(Call& op) {
  const Value& x = op.input(0);
  const Value& positions = op.input(1);
  const Value& cosines = op.input(2);
  require_rank(cosines, 2, "cos_cache");
  if (element_count(x.shape) == 0) return x;
  return rotate_input(op, head_count_of(op), [&](const Shape& heads) {
    Formula row = [&](const Index& i) { return positions(Index(positions.rank())) + Expr::size(i[1]); };
    if (positions.rank() < 2) {
      op.require(op.equals(element_count(positions.shape), 1), "position_ids must be a matrix or one first position");
    } else {
      row = of_token(op.broadcast_to(positions, {heads[0], heads[2]}));
    }
    return rope_from_tables(op, cosines, op.input(3), width_of(op, heads[3]), op.flag("interleaved"), row);
  });
}

// Multimodal RoPE (Wang et al., "Qwen2-VL", arXiv:2409.12191). A token has a time, a row and a column, and each pair of
// a head takes one of those for its position.
Outputs lower_multimodal_rotary_embedding(Call& op) {
  const Value& x = op.input(0);
  const Value& positions = op.input(1);
  const Value& cosines = op.input(2);
  require_rank(cosines, 2, "cos_cache");
  const std::vector<int64_t> sections = list_attribute(op, "mrope_section", 3, 0);
  const int64_t layout = op.integer("mrope_layout", 0);
  op.require(layout == 0 || layout == 1, "mrope_layout is {}, not 0 or 1", layout);
  op.require(std::ranges::max(sections) <= INT32_MAX, "mrope_section is too large");
  if (element_count(x.shape) == 0) return x;

  const auto stream_of = [&](const Dim& pair) {
    const auto chosen = [](const Expr& condition, int stream) { return where(condition, Expr::size(stream), 0); };
    if (layout == 0) return chosen(!below(pair, sections[0]), 1) + chosen(!below(pair, sections[0] + sections[1]), 1);
    const Dim turn = mod(pair, 3);
    return chosen(within(turn - 1, 1) & below(pair, 3 * sections[1]), 1) +
           chosen(within(turn - 2, 1) & below(pair, 3 * sections[2]), 2);
  };
  return rotate_input(op, head_count_of(op), [&](const Shape& heads) {
    const Dim width = width_of(op, heads[3]);
    op.unify(2 * (sections[0] + sections[1] + sections[2]), width,
             "twice the sum of mrope_section and the size to rotate");
    require_shape(op, positions, {3, heads[0], heads[2]}, "position_ids");
    return rope_from_tables(op, cosines, op.input(3), width, op.flag("interleaved"),
                            [&](const Index& i) { return positions({Dim::of(stream_of(i[2])), i[0], i[1]}); });
  });
}

std::optional<std::string> has_scale(const Candidate& candidate) {
  if (!candidate.node.differs("scale", 1.0F)) return std::nullopt;
  return "ONNX Runtime does not define what scale does";
}

}  // namespace

Value apply_rope(Call& op, const Value& heads, const Rope& rope) {
  const Dim& width = rope.width;
  op.require(op.at_most(0, width) && op.at_most(width, heads.shape[3]), "{} elements of a head of {} cannot be rotated",
             op.value_of(width), op.value_of(heads.shape[3]));
  const Dim pairs = divide_evenly(op, width, 2, "the size to rotate");
  // How far the second element of a pair lies from the first.
  const Dim distance = rope.interleaved ? 1 : pairs;
  return op.map(heads.type, heads.shape, [&](const Index& i) {
    const Dim side = mod(floor_div(i[3], distance), 2);
    const auto [cosine, sine] = rope.cos_sin(i[0], i[2], rope.interleaved ? floor_div(i[3], 2) : mod(i[3], pairs));
    const Expr partner = heads({i[0], i[1], i[2], i[3] + distance * (1 - 2 * side)});
    return branch(below(i[3], width), heads(i) * cosine + where(below(side, 1), -partner, partner) * sine, heads(i));
  });
}

Rope rope_from_tables(Call& op, const Value& cosines, const Value& sines, const Dim& width, bool interleaved,
                      const Formula& row) {
  require_rank(cosines, 2, "cos_cache");
  require_shape(op, sines, cosines.shape, "sin_cache");
  op.require(op.at_most(width, 2 * cosines.shape[1]), "cos_cache is too narrow to rotate {} elements",
             op.value_of(width));
  require_elements(op, cosines, op.input(0).shape, "cos_cache");
  return {width, interleaved, [=, &op](const Dim& sequence, const Dim& position, const Dim& pair) {
            const Index at{checked_position(op, row({sequence, position, pair}), cosines.shape[0], "a position"), pair};
            return CosSin{cosines(at), sines(at)};
          }};
}

Operators rotary_embedding_operators() {
  return {
      {"RotaryEmbedding", 23, kFloats, Signature(4, 1, "interleaved num_heads rotary_embedding_dim"),
       lower_rotary_embedding},
      microsoft(
          {"MRotaryEmbedding", 1, kFloats,
           Signature(4, 1,
                     "interleaved is_packed_batching mrope_layout mrope_section num_heads rotary_embedding_dim scale"),
           lower_multimodal_rotary_embedding, has_scale}),
      microsoft({"RotaryEmbedding", 1, kFloats,
                 Signature(4, 1, "interleaved is_packed_batching num_heads rotary_embedding_dim scale"),
                 lower_microsoft_rotary_embedding, has_scale}),
  };
}

}  // namespace pumice::ops
