// com.microsoft's GroupQueryAttention: grouped-query attention (GQA; Ainslie et al., arXiv:2305.13245) with a KV cache,
// and optionally RoPE and an RMSNorm of the queries and keys. Each sequence of the batch has its own length.
#include <array>

#include "ops/attention/heads.h"
#include "ops/attention/kv_cache.h"
#include "ops/attention/kv_quantization.h"
#include "ops/attention/rotary_embedding.h"
#include "ops/attention/sdpa.h"
#include "ops/lowering/checks.h"
#include "ops/lowering/node_builder.h"
#include "ops/lowering/operator.h"
#include "ops/nn/layer_norm.h"
#include "ops/tensor/slice.h"

namespace pumice::ops {
namespace {

enum Input : uint8_t {
  kQuery,
  kKey,
  kValue,
  kPastKey,
  kPastValue,
  kLastPositions,
  kTotalLength,
  kCosines,
  kSines,
  kPositionIds,
  kBias,
  kHeadSink,
  kKeyScale,
  kValueScale,
  kQueryNorm,
  kKeyNorm,
  kQueryLengths,
};

std::array<Value, 3> heads_of(Call& op) {
  const int64_t queries = count_attribute(op, "num_heads");
  const int64_t keys = count_attribute(op, "kv_num_heads");
  op.require(op.has_input(kKey) == op.has_input(kValue), "key and value must come together");
  if (op.has_input(kKey)) {
    return {split_heads(op, op.input(kQuery), queries), split_heads(op, op.input(kKey), keys),
            split_heads(op, op.input(kValue), keys)};
  }
  const Value packed = split_heads(op, op.input(kQuery), queries + 2 * keys);
  return {part_of(op, packed, 1, 0, queries), part_of(op, packed, 1, queries, keys),
          part_of(op, packed, 1, queries + keys, keys)};
}

// The length of each sequence of the batch, and the positions in it of this run's new tokens. Only shaders read the
// lengths. The host knows just their maximum, total_sequence_length.
class Sequences {
 public:
  Sequences(Call& op, const Shape& queries) : op_(op), batch_(queries[0]), tokens_(queries[2]) {
    // This decides the size of the KV cache, so the host must read it.
    const Dim longest = op.host_size(kTotalLength);
    op.require(op.at_most(max(tokens_, 1), longest), "total_sequence_length is {}, for {} new tokens",
               op.value_of(longest), op.value_of(tokens_));
    longest_ = max(longest, 1);
    op.unify(element_count(op.input(kLastPositions).shape), batch_, "the size of seqlens_k and the batch size");
    if (op.has_input(kQueryLengths)) require_shape(op, op.input(kQueryLengths), {batch_}, "query_seqlens");
    if (!op.flag("sliding_window_cache")) return;
    require_rank(op.input(kPastKey), 4, "the cache");
    const int64_t window = count_attribute(op, "local_window_size");
    capacity_ = op.input(kPastKey).shape[2];
    op.require(op.at_most(window, *capacity_), "the cache is shorter than local_window_size");
    evicted_at_once_ = max(*capacity_ - window + 1, 1);
  }

  const Dim& longest() const { return longest_; }
  // The length of a sequence, with the new tokens.
  Dim length(const Dim& sequence) const {
    const Value& last = op_.input(kLastPositions);
    return checked_position(op_, last(unflatten(sequence, last.shape)), longest_, "seqlens_k") + 1;
  }
  // How many of a sequence's `given` new tokens are real. Without query_seqlens, all may be.
  Dim unpadded(const Dim& sequence, const Dim& given) const {
    if (!op_.has_input(kQueryLengths)) return given;
    return checked_position(op_, op_.input(kQueryLengths)({sequence}), given + 1, "query_seqlens");
  }
  // The position of the first new token. A prompt that is shorter than the batch's longest is padded on the right, so
  // it starts at 0.
  Dim first_position(const Dim& sequence, const Dim& given) const {
    return max(length(sequence) - unpadded(sequence, given), 0);
  }
  // A padding token gets the position of the last real one, so that its row of scores is not fully masked.
  Dim position(const Dim& sequence, const Dim& token) const {
    return min(first_position(sequence, tokens_) + token, length(sequence) - 1);
  }

  // The position of the first key that attention gets. It is 0 unless the cache is a sliding window.
  Dim first_key(const Dim& sequence) const { return evicted(first_position(sequence, tokens_)); }

  struct Cached {
    Value present;   // The operator's output.
    Value attended;  // From the first key on.
  };

  Cached add_to_cache(Input past, const Value& fresh) const {
    if (capacity_) return slide_window(op_.input(past), fresh);
    const Value present = write_kv_cache(past, fresh);
    return {present, part_of(op_, present, 2, 0, longest_)};
  }

  Rope rope() const {
    Formula row = [this](const Index& i) { return Expr::size(position(i[0], i[1])); };
    if (op_.has_input(kPositionIds)) {
      const Value& ids = op_.input(kPositionIds);
      op_.require(ids.rank() == 2 && op_.equals(ids.shape[0], batch_) && op_.at_most(tokens_, ids.shape[1]),
                  "position_ids must have an entry for each token");
      // For a prompt with no past, ONNX Runtime reads only position_ids[0][0], and counts up from there.
      const Expr is_prompt = op_.has_input(kQueryLengths) ? ir::truth(false) : below(longest_, tokens_ + 1);
      row = [=, this](const Index& i) {
        // A padding token's id may be anything.
        const Expr own = op_.has_input(kQueryLengths)
                             ? where(below(i[1], unpadded(i[0], tokens_)), ids({i[0], i[1]}), 0)
                             : ids({i[0], i[1]});
        return where(is_prompt, ids({0, 0}) + Expr::size(i[1]), own);
      };
    }
    require_rank(op_.input(kCosines), 2, "cos_cache");
    return rope_from_tables(op_, op_.input(kCosines), op_.input(kSines), 2 * op_.input(kCosines).shape[1],
                            op_.flag("rotary_interleaved"), row);
  }

 private:
  // How many positions a sliding window has dropped once it has seen `length`. It drops all of its slack at once.
  Dim evicted(const Dim& length) const {
    return capacity_ ? ceil_div(max(length - *capacity_, 0), evicted_at_once_) * evicted_at_once_ : 0;
  }

  // The first new tokens may need keys that the last ones evict, so attention gets the past and the new keys together.
  Cached slide_window(const Value& past, const Value& fresh) const {
    require_matching_kv_cache(op_, past, fresh);
    op_.unify(fresh.shape[0], batch_, "the batch sizes");
    op_.unify(fresh.shape[2], tokens_, "the numbers of queries and of new keys");
    op_.unify(past.shape[2], *capacity_, "the lengths of the caches");
    const auto at = [](const Index& i, const Dim& row) { return Index{i[0], i[1], row, i[3]}; };
    const Value both = op_.map(fresh.type, at(past.shape, *capacity_ + tokens_), [&](const Index& i) {
      const Dim token = i[2] + first_key(i[0]) - first_position(i[0], tokens_);
      return branch(below(token, 0), past(i), branch(below(token, unpadded(i[0], tokens_)), fresh(at(i, token)), 0));
    });
    const Value present = op_.map(fresh.type, past.shape, [&](const Index& i) {
      const Dim row = i[2] + evicted(length(i[0])) - first_key(i[0]);
      return branch(below(row, both.shape[2]), both(at(i, row)), 0);
    });
    return {present, both};
  }

  // Writes the new keys or values into the KV cache. The result is as long as the past cache if that has room, and
  // otherwise grows. Where it is a copy of the past cache and not the same buffer, its unused positions are zeros.
  Value write_kv_cache(Input past_input, const Value& fresh) const {
    const std::optional<Value> past = optional_input(op_, past_input);
    op_.unify(fresh.shape[0], batch_, "the batch sizes");
    if (past) require_matching_kv_cache(op_, *past, fresh);
    const Dim held = past ? past->shape[2] : 0;
    const Shape shape{batch_, fresh.shape[1], max(held, longest_), fresh.shape[3]};
    const auto first = [&](const Dim& sequence) {
      return checked_index(Expr::size(first_position(sequence, fresh.shape[2])), held + 1,
                           op_.site() + ", in the past length that seqlens_k implies");
    };
    const Value cache =
        past ? op_.continued(*past, shape,
                             [&](const Index& i) { return branch(below(i[2], first(i[0])), (*past)(i), 0); })
             : op_.state(fresh.type, shape, [](const Index&) { return Expr(0); });
    NodeBuilder node(op_);
    const Index i = node.keep(fresh.shape);
    const Dim position = first(i[0]) + i[2];
    node.only_if(below(i[2], unpadded(i[0], fresh.shape[2])) & below(position, shape[2]));
    return node.update(cache, {i[0], i[1], position, i[3]}, fresh(i));
  }

  Call& op_;
  Dim batch_;
  Dim tokens_;
  Dim longest_;
  std::optional<Dim> capacity_;  // Of a cache that is a sliding window.
  Dim evicted_at_once_;
};

Value normalized(Call& op, const Value& heads, Input weight, const char* epsilon) {
  if (!op.has_input(weight)) return heads;
  require_shape(op, op.input(weight), {heads.shape[3]}, "the weight of a norm");
  const LayerNorm norm{.axis = 3,
                       .centres = false,
                       .epsilon = op.real(epsilon, op.real("qk_norm_epsilon", 1e-6F)),
                       .scale = op.input(weight)};
  return normalize_rows(op, heads, norm).y;
}

Formula sink_of(Call& op) {
  if (op.has_input(kHeadSink)) {
    require_shape(op, op.input(kHeadSink), {count_attribute(op, "num_heads")}, "head_sink");
    return op.input(kHeadSink);
  }
  if (op.integer("smooth_softmax", 0) == 1) return [](const Index&) { return Expr(0); };
  return nullptr;
}

Formula bias_of(Call& op, const Shape& queries, const Sequences& sequences) {
  if (!op.has_input(kBias)) return nullptr;
  const Value& bias = op.input(kBias);
  require_rank(bias, 4, "attention_bias");
  op.require(op.at_most(sequences.longest(), bias.shape[3]), "attention_bias is shorter than total_sequence_length");
  Formula by_position = op.broadcast_to(bias, join(slice(queries, 0, 3), {bias.shape[3]}));
  if (!op.flag("sliding_window_cache")) return by_position;
  return [=, &sequences](const Index& i) {
    return by_position({i[0], i[1], i[2], min(sequences.first_key(i[0]) + i[3], sequences.longest() - 1)});
  };
}

Formula visibility(const Call& op, const Sequences& sequences) {
  const int64_t window = op.integer("local_window_size", -1);
  const bool is_causal = op.flag("causal", true);
  op.require(window == -1 || (window > 0 && is_causal), "local_window_size must be -1, or above 0 and causal");
  return [=, &sequences](const Index& i) {
    if (!is_causal) return below(i[3], sequences.length(i[0]));
    const Dim behind = sequences.position(i[0], i[2]) - sequences.first_key(i[0]) - i[3];
    return window == -1 || window >= INT32_MAX ? !below(behind, 0) : within(behind, window);
  };
}

Outputs lower_group_query_attention(Call& op) {
  auto [query, key, value] = heads_of(op);
  op.require(op.has_input(kPastKey) == op.has_input(kPastValue), "past_key and past_value must come together");
  op.unify(key.shape[2], value.shape[2], "the numbers of keys and of values");
  const Sequences sequences(op, query.shape);
  query = normalized(op, query, kQueryNorm, "q_norm_epsilon");
  key = normalized(op, key, kKeyNorm, "k_norm_epsilon");
  if (op.flag("do_rotary")) {
    op.require(op.equals(key.shape[2], query.shape[2]) || op.equals(key.shape[2], 0),
               "do_rotary needs a key for each query");
    op.unify(key.shape[0], query.shape[0], "the batch sizes");
    query = apply_rope(op, query, sequences.rope());
    key = apply_rope(op, key, sequences.rope());
  }
  const auto cached = [&](const Value& fresh, Input past, Input scale, const char* mode) {
    const KvQuantization quantization(op, fresh, past, scale, mode);
    const auto [present, attended] = sequences.add_to_cache(past, quantization.encode(fresh));
    return Sequences::Cached{present, quantization.decode(attended)};
  };
  const auto [present_key, keys] = cached(key, kPastKey, kKeyScale, "k_quant_type");
  const auto [present_value, values] = cached(value, kPastValue, kValueScale, "v_quant_type");

  const Formula is_visible = visibility(op, sequences);
  const auto key_count = [&](const Dim& sequence) {
    return sequences.length(sequence) - sequences.first_key(sequence);
  };
  const SdpaOutputs result = scaled_dot_product_attention(op, {.query = query,
                                                               .key = keys,
                                                               .value = values,
                                                               .scale = nonzero_scale(op),
                                                               .softcap = op.real("softcap", 0),
                                                               .bias = bias_of(op, query.shape, sequences),
                                                               .is_visible = is_visible,
                                                               .key_count = key_count,
                                                               .sink = sink_of(op)});
  const int64_t shown = op.integer("qk_output", 0);
  op.require(!op.wants_output(3) || shown == 1 || shown == 2, "output_qk needs a qk_output of 1 or 2");
  const Value& scores = shown == 1 ? result.masked : result.weights;
  return std::vector{
      merge_heads(op, result.output), present_key, present_value,
      op.map(scores.type, scores.shape, [&](const Index& i) { return where(is_visible(i), scores(i), 0); })};
}

std::optional<std::string> shows_scores_of_window(const Candidate& candidate) {
  const Node& node = candidate.node;
  if (!node.differs("sliding_window_cache", int64_t{0}) || !node.differs("qk_output", int64_t{0})) return std::nullopt;
  return "Pumice has no qk_output with a sliding_window_cache";
}

}  // namespace

Operators group_query_attention_operators() {
  return {
      microsoft({"GroupQueryAttention", 1, kFloats,
                 Signature(17, 4,
                           "causal do_rotary k_norm_epsilon k_quant_type kv_cache_bit_width kv_num_heads "
                           "local_window_size num_heads q_norm_epsilon qk_norm_epsilon qk_output rotary_interleaved "
                           "scale sliding_window_cache smooth_softmax softcap v_quant_type"),
                 lower_group_query_attention, shows_scores_of_window}),
  };
}

}  // namespace pumice::ops
