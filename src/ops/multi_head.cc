// com.microsoft's Attention and MultiHeadAttention.
#include "ops/multi_head.h"

#include <array>
#include <cmath>

#include "ops/attend.h"
#include "ops/checks.h"
#include "ops/node_builder.h"
#include "ops/registry.h"
#include "ops/rotary.h"
#include "ops/slicing.h"

namespace pumice::ops {
namespace {

// Queries, keys and values.
using Triple = std::array<Value, 3>;

// Whether a key is a token and not padding, over [batch, head, query, key].
Formula is_token(Call& op, const Value& mask, const Shape& scores, const Dim& past_length) {
  const Dim& batch = scores[0];
  if (mask.rank() == 1) {
    // The ends; those and then the starts; or the ends and then offsets that only packed batches use.
    const bool has_starts = !op.equals(mask.shape[0], batch) && op.equals(mask.shape[0], 2 * batch);
    op.require(has_starts || op.equals(mask.shape[0], batch) || op.equals(mask.shape[0], 3 * batch + 2),
               "a list of mask indices must have batch, 2 * batch or 3 * batch + 2 entries");
    return [=](const Index& i) {
      const Expr key = cast(Expr::size(i[3]), mask.type);
      return less(key, mask({i[0]})) & (has_starts ? less_equal(mask({batch + i[0]}), key) : ir::truth(true));
    };
  }
  if (mask.rank() == 4) {
    require_shape(op, mask, {batch, 1, mask.shape[3], mask.shape[3]}, "the mask");
    op.require(op.at_most(scores[3], mask.shape[3]) && op.at_most(past_length + scores[2], mask.shape[3]),
               "the mask is shorter than the sequence");
    return [=](const Index& i) { return less(0, mask({i[0], 0, past_length + i[2], i[3]})); };
  }
  op.require(mask.rank() == 2 || mask.rank() == 3, "the mask must have rank 1 to 4");
  const std::vector<int> axes = mask.rank() == 2 ? std::vector{0, 3} : std::vector{0, 2, 3};
  return [=, read = op.broadcast_to(mask, select(scores, axes))](const Index& i) {
    return less(0, read(select(i, axes)));
  };
}

Value attend_with_masks(Call& op, const Triple& heads, const Dim& past_length, const std::optional<Value>& padding,
                        const std::optional<Value>& bias) {
  Attention attention{.query = heads[0], .key = heads[1], .value = heads[2], .scale = nonzero_scale(op)};
  const Shape scores = join(slice(heads[0].shape, 0, 3), {heads[1].shape[2]});
  const Formula is_kept = padding ? is_token(op, *padding, scores, past_length) : nullptr;
  const Formula added = bias ? op.broadcast_to(*bias, scores) : nullptr;
  const Expr penalty = cast(op.real("mask_filter_value", -10000), DataType::kFloat32);
  attention.bias = [&](const Index& i) {
    return (added ? added(i) : 0) + (is_kept ? where(is_kept(i), 0, penalty) : cast(0, DataType::kFloat32));
  };
  if (op.flag("unidirectional")) {
    // A lone query is the newest token, whatever the number of keys.
    const Expr is_lone = scores[3] == past_length + scores[2] ? ir::truth(false) : below(scores[2], 2);
    attention.is_visible = [=](const Index& i) { return is_lone | !below(past_length + i[2], i[3]); };
  }
  return merge_heads(op, attend(op, attention).output);
}

// Without `length`, the cache grows. With it, the cache is a buffer of which so many positions are in use.
Value extend_cache(Call& op, const Value& past, const Value& fresh, const std::optional<Dim>& length) {
  return length ? overwrite_cache(op, past, fresh, *length) : grow_cache(op, past, fresh);
}

// It decides the shapes of the masks, so the host reads it.
std::optional<Dim> past_length_in(Call& op, size_t input) {
  if (!op.has_input(input)) return std::nullopt;
  const Dim length = op.host_size(input);
  op.require(op.at_most(0, length), "past_sequence_length is {}", op.value_of(length));
  return max(length, 0);
}

// GPT-NeoX's rotation, whose angles need no table.
Rotation computed_rotation(const Dim& width, const Dim& first_position) {
  return {.width = width, .turn = [=](const Dim&, const Dim& position, const Dim& pair) {
            constexpr double kBase = 10000;
            const auto real = [](const Dim& size) { return cast(Expr::size(size), DataType::kFloat32); };
            const Expr angle = real(first_position + position) * exp(real(pair) * (-2 * std::log(kBase) / real(width)));
            return Turn{ir::apply(Op::kCos, {angle}), ir::apply(Op::kSin, {angle})};
          }};
}

Triple split_projection(Call& op, const Value& projected) {
  const auto given = op.find<std::vector<int64_t>>("qkv_hidden_sizes").value_or(std::vector<int64_t>{});
  Shape sizes(given.begin(), given.end());
  if (sizes.empty()) sizes.assign(3, divide_evenly(op, projected.shape[2], 3, "the size of the projection"));
  op.require(sizes.size() == 3, "qkv_hidden_sizes has {} entries, not 3", sizes.size());
  for (const int64_t size : given) op.require(size > 0 && size <= INT32_MAX, "qkv_hidden_sizes contains {}", size);
  op.unify(sizes[0] + sizes[1] + sizes[2], projected.shape[2], "the sum of the hidden sizes and the projection's size");
  Triple heads;
  Dim first = 0;
  for (size_t i = 0; i < heads.size(); ++i) {
    heads[i] = split_heads(op, part_of(op, projected, 2, first, sizes[i]), count_attribute(op, "num_heads"));
    first = first + sizes[i];
  }
  return heads;
}

Outputs lower_attention(Call& op) {
  const Value& x = op.input(0);
  const Value& weights = op.input(1);
  require_rank(x, 3, "the input");
  require_rank(weights, 2, "the weights");
  if (op.has_input(2)) require_shape(op, op.input(2), {weights.shape[1]}, "the bias");
  const bool shares_buffer = op.flag("past_present_share_buffer") && op.has_input(4);
  op.require(!shares_buffer || op.has_input(6), "past_present_share_buffer needs past_sequence_length");
  const SelfAttentionInputs inputs{optional_input(op, 3), optional_input(op, 4), optional_input(op, 5),
                                   shares_buffer ? past_length_in(op, 6) : std::nullopt};

  NodeBuilder node(op);
  const Index i = node.keep(Shape{x.shape[0], x.shape[1], weights.shape[1]});
  const Dim k = node.reduce(op.unify(x.shape[2], weights.shape[0], "the hidden sizes of the input and the weights"));
  const Expr sum = node.contract(x({i[0], i[1], k}), weights({k, i[2]}), x.type);
  return self_attention(op, node.store(x.type, i, sum + (op.has_input(2) ? op.input(2)({i[2]}) : 0)), inputs);
}

// One of the tensors that are packed as [batch, position, head, which, depth].
Value unpacked(Call& op, const Value& packed, int which, int count) {
  const Shape& shape = packed.shape;
  require_shape(op, packed, {shape[0], shape[1], count_attribute(op, "num_heads"), count, shape[4]}, "a packed input");
  return op.map(packed.type, {shape[0], shape[1], shape[2] * shape[4]}, [&](const Index& i) {
    return packed({i[0], i[1], floor_div(i[2], shape[4]), which, mod(i[2], shape[4])});
  });
}

// MultiHeadAttention's queries, keys and values, in any of their layouts, with their biases.
Triple heads_of(Call& op) {
  const Value& query = op.input(0);
  Triple all;
  if (query.rank() == 5) {
    all = {unpacked(op, query, 0, 3), unpacked(op, query, 1, 3), unpacked(op, query, 2, 3)};
  } else if (op.input(1).rank() == 5) {
    all = {query, unpacked(op, op.input(1), 0, 2), unpacked(op, op.input(1), 1, 2)};
  } else {
    all = {query, op.input(1), op.input(2)};
  }
  require_rank(all[0], 3, "query");
  op.require(all[1].rank() == all[2].rank() && (all[1].rank() == 3 || all[1].rank() == 4),
             "key and value must both have rank 3 or 4");
  const auto hidden_size = [](const Value& x) { return x.rank() == 3 ? x.shape[2] : x.shape[1] * x.shape[3]; };
  if (op.has_input(3)) {
    require_shape(op, op.input(3), {hidden_size(all[0]) + hidden_size(all[1]) + hidden_size(all[2])}, "the bias");
  }
  Dim first = 0;
  for (Value& x : all) {
    // Keys and values that are heads already come from a cache, and have had their biases.
    if (x.rank() == 4) continue;
    if (op.has_input(3))
      x = op.map(x.type, x.shape, [&](const Index& i) { return x(i) + op.input(3)({first + i[2]}); });
    first = first + x.shape[2];
    x = split_heads(op, x, count_attribute(op, "num_heads"));
  }
  return all;
}

// In a beam search, each past position is in the cache of the beam that produced it.
Value follow_beams(Call& op, const Value& cache, const Value& sources, const Dim& past_length) {
  require_rank(sources, 3, "cache_indirection");
  const Dim& beams = sources.shape[1];
  op.unify(sources.shape[0] * beams, cache.shape[0], "the numbers of beams in cache_indirection and in the cache");
  op.require(op.at_most(past_length, sources.shape[2]), "cache_indirection is shorter than the past");
  return op.map(cache.type, cache.shape, [&](const Index& i) {
    const Dim entry = floor_div(i[0], beams);
    const Dim beam = checked_position(op, sources({entry, mod(i[0], beams), i[2]}), beams, "cache_indirection");
    return branch(below(i[2], past_length), cache({entry * beams + beam, i[1], i[2], i[3]}), cache(i));
  });
}

Outputs lower_multi_head_attention(Call& op) {
  Triple heads = heads_of(op);
  Triple present = heads;
  Dim past_length = 0;
  op.require(op.has_input(6) == op.has_input(7), "past_key and past_value must come together");
  if (op.has_input(6)) {
    const std::optional<Dim> length = past_length_in(op, 8);
    for (const size_t i : {1, 2}) present[i] = extend_cache(op, op.input(5 + i), heads[i], length);
    op.unify(present[1].shape[2], present[2].shape[2], "the lengths of the caches");
    past_length = length.value_or(op.input(6).shape[2]);
    for (const size_t i : {1, 2}) {
      heads[i] = part_of(op, present[i], 2, 0, past_length + heads[i].shape[2]);
      if (op.has_input(9)) heads[i] = follow_beams(op, heads[i], op.input(9), past_length);
    }
  }
  return std::vector{attend_with_masks(op, heads, past_length, optional_input(op, 4), optional_input(op, 5)),
                     present[1], present[2]};
}

std::optional<std::string> wants_scores(const Node& node) {
  if (node.outputs.size() < 4 || node.outputs[3].empty()) return std::nullopt;
  return "nothing in the node says which type the output qk has";
}

}  // namespace

std::vector<Value> self_attention(Call& op, const Value& projected, const SelfAttentionInputs& inputs) {
  Triple heads = split_projection(op, projected);
  Dim past_length = 0;
  if (inputs.past) {
    op.require(inputs.past->rank() == 5 && op.equals(inputs.past->shape[0], 2), "past must stack keys and values");
    past_length = inputs.past_sequence_length.value_or(inputs.past->shape[3]);
  }
  if (op.flag("do_rotary")) {
    const int64_t width = op.integer("rotary_embedding_dim", 0);
    const Rotation rotation = computed_rotation(width == 0 ? heads[0].shape[3] : width, past_length);
    for (const size_t i : {0, 1}) heads[i] = rotate(op, heads[i], rotation);
  }

  Triple caches = heads;
  for (size_t i = 1; i < heads.size() && inputs.past; ++i) {
    const Value past = op.map(projected.type, slice(inputs.past->shape, 1),
                              [&](const Index& at) { return (*inputs.past)(join({static_cast<int64_t>(i) - 1}, at)); });
    caches[i] = extend_cache(op, past, heads[i], inputs.past_sequence_length);
  }
  std::vector<Value> outputs(1);
  if (inputs.past || op.wants_output(1)) {
    op.unify(heads[1].shape[3], heads[2].shape[3], "the head sizes of the cached keys and values");
    const Value present = op.map(projected.type, join({2}, caches[1].shape), [&](const Index& i) {
      return branch(below(i[0], 1), caches[1](slice(i, 1)), caches[2](slice(i, 1)));
    });
    outputs.push_back(present);
    for (const int64_t i : {1, 2}) {
      Shape shape = heads[i].shape;
      shape[2] = past_length + shape[2];
      heads[i] = op.map(projected.type, shape, [&](const Index& at) { return present(join({i - 1}, at)); });
    }
  }
  outputs[0] = attend_with_masks(op, heads, past_length, inputs.mask_index, inputs.attention_bias);
  return outputs;
}

Operators multi_head_operators() {
  return {
      {"Attention", 1, kFloats, lower_attention, nullptr, kMicrosoftDomain},
      {"MultiHeadAttention", 1, kFloats, lower_multi_head_attention, wants_scores, kMicrosoftDomain},
  };
}

}  // namespace pumice::ops
