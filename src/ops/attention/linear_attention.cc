// LinearAttention and GatedDeltaNet: two spellings of the recurrence in linear_recurrence.h.
#include "ops/attention/heads.h"
#include "ops/attention/linear_recurrence.h"
#include "ops/lowering/checks.h"
#include "ops/lowering/node_builder.h"
#include "ops/lowering/operator.h"
#include "ops/lowering/scalar_functions.h"
#include "ops/lowering/state_window.h"

namespace pumice::ops {
namespace {

// Both operators have their decay and their beta at these inputs.
constexpr size_t kDecay = 4;
constexpr size_t kBeta = 5;

void check_rule(const Call& op) {
  const std::string rule = op.text("update_rule", "gated_delta");
  const bool decays = rule == "gated" || rule == "gated_delta";
  const bool corrects = rule == "delta" || rule == "gated_delta";
  op.require(decays || corrects || rule == "linear", "update_rule '{}' is unknown", rule);
  op.require(op.has_input(kDecay) == decays && op.has_input(kBeta) == corrects,
             "decay and beta do not suit the rule '{}'", rule);
}

Outputs lower_linear_attention(Call& op) {
  check_rule(op);
  const int64_t states = count_attribute(op, "kv_num_heads");
  Recurrence r{.query = split_heads(op, op.input(0), count_attribute(op, "q_num_heads")),
               .value = split_heads(op, op.input(2), states)};
  const Dim& head_size = r.query.shape[3];
  require_rank(op.input(1), 3, "key");
  r.key = split_heads(op, op.input(1), divide_evenly(op, op.input(1).shape[2], head_size, "the key's width"));
  const Shape shape{r.value.shape[0], states, head_size, r.value.shape[3]};
  const StateWindow window(op);
  r.past = window.latest(3, shape);
  r.history = window.slots();

  // Whether an input has `short_size` numbers for each token. Otherwise it must have `full_size`.
  const auto is_short = [&](size_t input, const Dim& short_size, const Dim& full_size, const char* name) {
    const bool result = op.input(input).rank() == 3 && op.equals(op.input(input).shape[2], short_size);
    require_shape(op, op.input(input), {shape[0], r.value.shape[2], result ? short_size : full_size}, name);
    return result;
  };
  if (op.has_input(kDecay)) {
    r.decays_by_head = is_short(kDecay, states, states * head_size, "decay");
    r.log_decay = [&, by_head = r.decays_by_head](const Index& i) {
      return op.input(kDecay)({i[0], i[2], by_head ? i[1] : i[1] * head_size + i[3]});
    };
  }
  if (op.has_input(kBeta)) {
    r.beta = [&, is_shared = is_short(kBeta, 1, states, "beta")](const Index& i) {
      return op.input(kBeta)({i[0], i[2], is_shared ? 0 : i[1]});
    };
  }
  const auto [output, memory, history] = recur(op, r);
  const DataType state_type = op.has_input(3) ? op.input(3).type : r.query.type;
  return std::vector{merge_heads(op, output),
                     op.map(state_type, window.around(shape), r.history > 0 ? history : memory)};
}

// GatedDeltaNet's tensors start with an axis of all tokens, or with one of sequences and one of their tokens.
class GatedDeltaNet {
 public:
  enum Input : uint8_t { kQuery, kKey, kValue, kState = 6, kLogRate, kDecayBias };

  explicit GatedDeltaNet(Call& op) : op_(op), state_(op.input(kState)), is_packed_(!op.has_input(kKey)) {
    check_rule(op);
    require_rank(state_, 4, "initial_state");
    const Value& query = op.input(kQuery);
    const int leading = query.rank() - (is_packed_ ? 1 : 2);
    op.require(leading == 1 || leading == 2, "the query has a wrong rank");
    leading_ = slice(query.shape, 0, leading);
    if (leading == 2) op.unify(leading_[0], state_.shape[0], "the batch sizes");
    tokens_ = leading == 2 ? leading_[1] : divide_evenly(op, leading_[0], state_.shape[0], "the number of tokens");
  }

  Outputs lower() const {
    const Dim& states = state_.shape[1];
    const Dim& value_size = state_.shape[2];
    const Dim& head_size = state_.shape[3];
    const Value& query = op_.input(kQuery);
    const Dim heads =
        is_packed_ ? divide_evenly(op_, query.shape.back() - states * value_size, 2 * head_size, "the packed width")
                   : query.shape[leading_.size()];
    Recurrence r{.query = normalized(heads_of(kQuery, 0, heads, head_size)),
                 .key = normalized(heads_of(kKey, heads * head_size, heads, head_size)),
                 .value = heads_of(kValue, 2 * heads * head_size, states, value_size),
                 .past = [&](const Index& i) { return state_({i[0], i[1], i[3], i[2]}); }};
    if (op_.has_input(kDecay)) add_decay(r);
    if (op_.has_input(kBeta)) r.beta = beta();
    const Recurred result = recur(op_, r);

    const Value output = op_.map(query.type, join(leading_, {states, value_size}), [&](const Index& i) {
      const Index at = leading_.size() == 2 ? i : join(unflatten(i[0], {state_.shape[0], tokens_}), slice(i, 1));
      return result.output({at[0], at[2], at[1], at[3]});
    });
    return std::vector{output, op_.map(DataType::kFloat32, state_.shape,
                                       [&](const Index& i) { return result.memory({i[0], i[1], i[3], i[2]}); })};
  }

 private:
  // From [batch, head, token, ...] to an index of the inputs.
  Index token_major(const Index& i, const Index& rest) const {
    return join(leading_.size() == 2 ? Index{i[0], i[2]} : Index{i[0] * tokens_ + i[2]}, rest);
  }

  Value heads_of(Input input, const Dim& packed_at, const Dim& heads, const Dim& size) const {
    const Value& x = op_.input(is_packed_ ? kQuery : input);
    if (!is_packed_) require_shape(op_, x, join(leading_, {heads, size}), "a query, key or value");
    return op_.map(x.type, {state_.shape[0], heads, tokens_, size}, [&](const Index& i) {
      return x(token_major(i, is_packed_ ? Index{packed_at + i[1] * size + i[3]} : Index{i[1], i[3]}));
    });
  }

  Value normalized(const Value& heads) const {
    if (!op_.flag("qk_l2_norm")) return heads;
    NodeBuilder node(op_);
    const Index i = node.loop_over(heads.shape, {3});
    return node.store(DataType::kFloat32, i, heads(i) / sqrt(node.sum(heads(i) * heads(i)) + 1e-12));
  }

  void add_decay(Recurrence& r) const {
    const Value& given = op_.input(kDecay);
    const Shape of_state{state_.shape[1], state_.shape[3]};
    const size_t rank = given.shape.size() > leading_.size() + 1 ? 2 : 1;
    require_shape(op_, given, join(leading_, slice(of_state, 0, rank)), "decay");
    r.decays_by_head = rank == 1;
    r.log_decay = [=, this](const Index& i) { return given(token_major(i, slice(Index{i[1], i[3]}, 0, rank))); };
    const std::string activation = op_.text("gate_activation", "none");
    if (activation == "none") return;

    const bool is_softplus = activation == "softplus" || activation == "qwen";
    op_.require(is_softplus || activation == "sigmoid" || activation == "kda", "gate_activation '{}' is unknown",
                activation);
    const Value& log_rate = op_.input(kLogRate);
    const Value& bias = op_.input(kDecayBias);
    require_shape(op_, log_rate, {of_state[0]}, "a_log");
    const bool by_head = op_.equals(element_count(bias.shape), of_state[0]);
    if (!by_head)
      op_.unify(element_count(bias.shape), element_count(of_state), "the size of dt_bias and that which it must have");
    r.decays_by_head &= by_head;
    r.log_decay = [=, raw = r.log_decay, least = op_.real("gate_lower_bound", -5)](const Index& i) {
      const Expr x = raw(i) + bias(unflatten(by_head ? i[1] : i[1] * of_state[1] + i[3], bias.shape));
      const Expr rate = exp(log_rate({i[1]}));
      return is_softplus ? -rate * softplus(x) : least * sigmoid(rate * x);
    };
  }

  Formula beta() const {
    require_shape(op_, op_.input(kBeta), join(leading_, {state_.shape[1]}), "beta");
    const std::string activation = op_.text("beta_activation", "none");
    op_.require(activation == "none" || activation == "sigmoid", "beta_activation '{}' is unknown", activation);
    return [=, this](const Index& i) {
      const Expr given = op_.input(kBeta)(token_major(i, {i[1]}));
      return activation == "none" ? given : sigmoid(given);
    };
  }

  Call& op_;
  const Value& state_;  // [batch, head, value channel, key channel].
  bool is_packed_;
  Shape leading_;
  Dim tokens_;  // Of each sequence.
};

std::optional<std::string> is_ragged(const Candidate& candidate) {
  const Node& node = candidate.node;
  if (node.has_input(3) || !node.has_input(GatedDeltaNet::kState)) return "Pumice has no ragged batches (cu_seqlens)";
  const bool has_updates = node.outputs.size() > 2 && !node.outputs[2].empty();
  if (has_updates || node.differs("state_update_capacity", int64_t{0})) return "Pumice captures no state updates";
  return std::nullopt;
}

}  // namespace

Operators linear_attention_operators() {
  return {
      {"LinearAttention", 27, kFloats, Signature(6, 2, "chunk_size kv_num_heads q_num_heads scale update_rule"),
       lower_linear_attention},
      microsoft({"GatedDeltaNet", 1, kFloats,
                 Signature(11, 3,
                           "beta_activation chunk_size gate_activation gate_lower_bound qk_l2_norm scale "
                           "state_update_capacity update_rule"),
                 [](Call& op) { return GatedDeltaNet(op).lower(); }, is_ragged}),
      microsoft({"LinearAttention", 1, kFloats,
                 Signature(6, 2, "chunk_size kv_num_heads q_num_heads scale state_window update_rule"),
                 lower_linear_attention}),
  };
}

}  // namespace pumice::ops
