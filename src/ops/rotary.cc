#include "ops/rotary.h"

#include "ops/attend.h"
#include "ops/checks.h"
#include "ops/registry.h"

namespace pumice::ops {
namespace {

// Rotates input 0, which is heads already or else has them side by side.
Value rotate_input(Call& op, const Dim& heads, const std::function<Rotation(const Shape& heads)>& rotation_for) {
  const Value& x = op.input(0);
  op.require(x.rank() == 3 || x.rank() == 4, "the input must have rank 3 or 4");
  const Value split = x.rank() == 4 ? x : split_heads(op, x, heads);
  const Value rotated = rotate(op, split, rotation_for(split.shape));
  return x.rank() == 4 ? rotated : merge_heads(op, rotated);
}

Dim width_of(const Call& op, const Dim& depth) {
  const int64_t width = op.integer("rotary_embedding_dim", 0);
  return width == 0 ? depth : width;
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
      return table_rotation(op, cosines, sines, width, op.flag("interleaved"), op.broadcast_to(op.input(3), tokens));
    }
    require_shape(op, sines, cosines.shape, "sin_cache");
    const Formula cosine = op.broadcast_to(cosines, join(tokens, {cosines.shape[2]}));
    const Formula sine = op.broadcast_to(sines, join(tokens, {cosines.shape[2]}));
    return Rotation{width, op.flag("interleaved"), [=](const Dim& entry, const Dim& position, const Dim& pair) {
                      return Turn{cosine({entry, position, pair}), sine({entry, position, pair})};
                    }};
  });
}

Outputs lower_microsoft_rotary_embedding(Call& op) {
  const Value& x = op.input(0);
  const Value& positions = op.input(1);
  const Value& cosines = op.input(2);
  require_rank(cosines, 2, "cos_cache");
  if (element_count(x.shape) == 0) return x;
  // Where the whole head turns, the tables tell its size.
  Dim head_count = op.integer("num_heads", 0);
  if (x.rank() == 3 && head_count == 0) {
    op.require(op.integer("rotary_embedding_dim", 0) == 0, "rotary_embedding_dim needs num_heads");
    head_count = divide_evenly(op, x.shape[2], 2 * cosines.shape[1], "the hidden size");
  }
  return rotate_input(op, head_count, [&](const Shape& heads) {
    Formula row = [&](const Index& i) { return positions(Index(positions.rank())) + Expr::size(i[1]); };
    if (positions.rank() < 2) {
      op.require(op.equals(element_count(positions.shape), 1), "position_ids must be a matrix or one first position");
    } else {
      row = op.broadcast_to(positions, {heads[0], heads[2]});
    }
    return table_rotation(op, cosines, op.input(3), width_of(op, heads[3]), op.flag("interleaved"), row);
  });
}

std::optional<std::string> has_scale(const Node& node) {
  if (!node.differs("scale", 1.0F)) return std::nullopt;
  return "ONNX Runtime does not define what scale does";
}

}  // namespace

Value rotate(Call& op, const Value& heads, const Rotation& rotation) {
  const Dim& width = rotation.width;
  op.require(op.at_most(0, width) && op.at_most(width, heads.shape[3]), "{} elements of a head of {} cannot be rotated",
             op.value_of(width), op.value_of(heads.shape[3]));
  const Dim pairs = divide_evenly(op, width, 2, "the size to rotate");
  // From the first of a pair to the second.
  const Dim distance = rotation.interleaved ? 1 : pairs;
  return op.map(heads.type, heads.shape, [&](const Index& i) {
    const Dim side = rotation.interleaved ? mod(i[3], 2) : floor_div(i[3], pairs);
    const auto [cosine, sine] = rotation.turn(i[0], i[2], rotation.interleaved ? floor_div(i[3], 2) : mod(i[3], pairs));
    const Expr partner = heads({i[0], i[1], i[2], i[3] + distance * (1 - 2 * side)});
    return branch(below(i[3], width), heads(i) * cosine + where(below(side, 1), -partner, partner) * sine, heads(i));
  });
}

Rotation table_rotation(Call& op, const Value& cosines, const Value& sines, const Dim& width, bool interleaved,
                        const Formula& row) {
  require_rank(cosines, 2, "cos_cache");
  require_shape(op, sines, cosines.shape, "sin_cache");
  op.require(op.at_most(width, 2 * cosines.shape[1]), "cos_cache is too narrow to rotate {} elements",
             op.value_of(width));
  require_elements(op, cosines, op.input(0).shape, "cos_cache");
  return {width, interleaved, [=, &op](const Dim& entry, const Dim& position, const Dim& pair) {
            const Index at{checked_position(op, row({entry, position}), cosines.shape[0], "a position"), pair};
            return Turn{cosines(at), sines(at)};
          }};
}

Operators rotary_operators() {
  return {
      {"RotaryEmbedding", 23, kFloats, lower_rotary_embedding},
      {"RotaryEmbedding", 1, kFloats, lower_microsoft_rotary_embedding, has_scale, kMicrosoftDomain},
  };
}

}  // namespace pumice::ops
