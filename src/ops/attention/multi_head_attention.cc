// com.microsoft's Attention and MultiHeadAttention.
#include "ops/attention/multi_head_attention.h"

#include <array>
#include <cmath>

#include "ops/attention/heads.h"
#include "ops/attention/kv_cache.h"
#include "ops/attention/rotary_embedding.h"
#include "ops/attention/sdpa.h"
#include "ops/lowering/checks.h"
#include "ops/lowering/node_builder.h"
#include "ops/lowering/operator.h"
#include "ops/tensor/slice.h"

namespace pumice::ops {
namespace {

// Queries, keys and values.
using Qkv = std::array<Value, 3>;

// Reads a key padding mask of any format, as a formula over [batch, head, query, key] that is false for padding.
Formula is_token(Call& op, const Value& mask, const Shape& scores, const Dim& past_length) {
  const Dim& batch = scores[0];
  if (mask.rank() == 1) {
    // The list holds the end of each sequence. Their starts may follow, or offsets that only packed batches need.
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

Value attend_with_masks(Call& op, const Qkv& heads, const Dim& past_length, const std::optional<Value>& padding,
                        const std::optional<Value>& bias) {
  SdpaInputs attention{.query = heads[0], .key = heads[1], .value = heads[2], .scale = nonzero_scale(op)};
  const Shape scores = join(slice(heads[0].shape, 0, 3), {heads[1].shape[2]});
  const Formula is_kept = padding ? is_token(op, *padding, scores, past_length) : nullptr;
  const Formula added = bias ? op.broadcast_to(*bias, scores) : nullptr;
  const Expr penalty = cast(op.real("mask_filter_value", -10000), DataType::kFloat32);
  attention.bias = [&](const Index& i) {
    return (added ? added(i) : 0) + (is_kept ? where(is_kept(i), 0, penalty) : cast(0, DataType::kFloat32));
  };
  if (op.flag("unidirectional")) {
    // The causal mask. A single query counts as the newest token, and sees all keys however many there are.
    const Expr is_lone = scores[3] == past_length + scores[2] ? ir::truth(false) : below(scores[2], 2);
    attention.is_visible = [=](const Index& i) { return is_lone | !below(past_length + i[2], i[3]); };
  }
  return merge_heads(op, scaled_dot_product_attention(op, attention).output);
}

// Without `length`, the KV cache grows by the new positions. With it, the cache is a buffer of fixed size in which
// `length` positions are in use.
Value extend_kv_cache(Call& op, const Value& past, const Value& fresh, const std::optional<Dim>& length) {
  return length ? write_to_kv_cache(op, past, fresh, *length) : append_to_kv_cache(op, past, fresh);
}

// past_sequence_length decides the shape of the scores, so the host must read it.
std::optional<Dim> past_length_in(Call& op, size_t input) {
  if (!op.has_input(input)) return std::nullopt;
  const Dim length = op.host_size(input);
  op.require(op.at_most(0, length), "past_sequence_length is {}", op.value_of(length));
  return max(length, 0);
}

// RoPE as in GPT-NeoX, with the angles computed in the shader: position * 10000^(-2 * pair / width).
Rope computed_rope(const Dim& width, const Dim& first_position) {
  return {.width = width, .cos_sin = [=](const Dim&, const Dim& position, const Dim& pair) {
            constexpr double kBase = 10000;
            const auto real = [](const Dim& size) { return cast(Expr::size(size), DataType::kFloat32); };
            const Expr angle = real(first_position + position) * exp(real(pair) * (-2 * std::log(kBase) / real(width)));
            return CosSin{ir::apply(Op::kCos, {angle}), ir::apply(Op::kSin, {angle})};
          }};
}

Qkv split_projection(Call& op, const Value& projected) {
  const auto given = op.find<std::vector<int64_t>>("qkv_hidden_sizes").value_or(std::vector<int64_t>{});
  Shape sizes(given.begin(), given.end());
  if (sizes.empty()) sizes.assign(3, divide_evenly(op, projected.shape[2], 3, "the size of the projection"));
  op.require(sizes.size() == 3, "qkv_hidden_sizes has {} entries, not 3", sizes.size());
  for (const int64_t size : given) op.require(size > 0 && size <= INT32_MAX, "qkv_hidden_sizes contains {}", size);
  op.unify(sizes[0] + sizes[1] + sizes[2], projected.shape[2], "the sum of the hidden sizes and the projection's size");
  Qkv heads;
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

// Takes one of the `count` tensors in a packed QKV or KV input, which is [batch, position, head, count, head size].
Value unpacked(Call& op, const Value& packed, int which, int count) {
  const Shape& shape = packed.shape;
  require_shape(op, packed, {shape[0], shape[1], count_attribute(op, "num_heads"), count, shape[4]}, "a packed input");
  return op.map(packed.type, {shape[0], shape[1], shape[2] * shape[4]}, [&](const Index& i) {
    return packed({i[0], i[1], floor_div(i[2], shape[4]), which, mod(i[2], shape[4])});
  });
}

// MultiHeadAttention's queries, keys and values, from any of their input layouts, with their biases added.
Qkv heads_of(Call& op) {
  const Value& query = op.input(0);
  Qkv all;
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
    // Keys and values of rank 4 come from a cross-attention cache, so they are heads already and have their biases.
    if (x.rank() == 4) continue;
    if (op.has_input(3))
      x = op.map(x.type, x.shape, [&](const Index& i) { return x(i) + op.input(3)({first + i[2]}); });
    first = first + x.shape[2];
    x = split_heads(op, x, count_attribute(op, "num_heads"));
  }
  return all;
}

// In a beam search, the key and value of each past position are in the cache of the beam that produced that token.
// `sources` says which beam that is.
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
  Qkv heads = heads_of(op);
  Qkv present = heads;
  Dim past_length = 0;
  op.require(op.has_input(6) == op.has_input(7), "past_key and past_value must come together");
  if (op.has_input(6)) {
    const std::optional<Dim> length = past_length_in(op, 8);
    for (const size_t i : {1, 2}) present[i] = extend_kv_cache(op, op.input(5 + i), heads[i], length);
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

std::optional<std::string> wants_scores(const Candidate& candidate) {
  const Node& node = candidate.node;
  if (node.outputs.size() < 4 || node.outputs[3].empty()) return std::nullopt;
  return "nothing in the node says which type the output qk has";
}

}  // namespace

std::vector<Value> self_attention(Call& op, const Value& projected, const SelfAttentionInputs& inputs) {
  Qkv heads = split_projection(op, projected);
  Dim past_length = 0;
  if (inputs.past) {
    op.require(inputs.past->rank() == 5 && op.equals(inputs.past->shape[0], 2), "past must stack keys and values");
    past_length = inputs.past_sequence_length.value_or(inputs.past->shape[3]);
  }
  if (op.flag("do_rotary")) {
    const int64_t width = op.integer("rotary_embedding_dim", 0);
    const Rope rope = computed_rope(width == 0 ? heads[0].shape[3] : width, past_length);
    for (const size_t i : {0, 1}) heads[i] = apply_rope(op, heads[i], rope);
  }

  Qkv caches = heads;
  for (size_t i = 1; i < heads.size() && inputs.past; ++i) {
    const Value past = op.map(projected.type, slice(inputs.past->shape, 1),
                              [&](const Index& at) { return (*inputs.past)(join({static_cast<int64_t>(i) - 1}, at)); });
    caches[i] = extend_kv_cache(op, past, heads[i], inputs.past_sequence_length);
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

Operators multi_head_attention_operators() {
  return {
      microsoft({"Attention", 1, kFloats,
                 Signature(7, 2,
                           "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes "
                           "rotary_embedding_dim scale unidirectional"),
                 lower_attention}),
      microsoft({"MultiHeadAttention", 1, kFloats, Signature(10, 4, "mask_filter_value num_heads scale unidirectional"),
                 lower_multi_head_attention, wants_scores}),
  };
}

}  // namespace pumice::ops
