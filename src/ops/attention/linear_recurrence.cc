#include "ops/attention/linear_recurrence.h"

#include "ops/algorithms/triangular_inverse.h"
#include "ops/lowering/checks.h"
#include "ops/lowering/node_builder.h"
#include "ops/lowering/scalar_functions.h"

namespace pumice::ops {
namespace {

constexpr DataType kFloat32 = DataType::kFloat32;

// The recurrence's sizes, and how its heads share each other.
struct Sizes {
  Sizes(Call& op, const Recurrence& r)
      : batch(r.value.shape[0]),
        states(r.value.shape[1]),
        tokens(r.value.shape[2]),
        key_size(r.query.shape[3]),
        value_size(r.value.shape[3]),
        outputs(op.at_most(r.query.shape[1], states) ? states : r.query.shape[1]),
        states_of_key(divide_evenly(op, states, r.key.shape[1], "the number of value heads")),
        outputs_of_state(divide_evenly(op, outputs, states, "the number of query heads")),
        outputs_of_query(divide_evenly(op, outputs, r.query.shape[1], "the number of value heads")) {
    require_shape(op, r.query, {batch, r.query.shape[1], tokens, key_size}, "query");
    require_shape(op, r.key, {batch, r.key.shape[1], tokens, key_size}, "key");
  }

  Shape of_memory() const { return {batch, states, key_size, value_size}; }
  Shape of_output() const { return {batch, outputs, tokens, value_size}; }

  Dim batch, states, tokens, key_size, value_size, outputs;
  Dim states_of_key, outputs_of_state, outputs_of_query;
};

// Reads `x` at an index whose head, on axis 1, is one of `sharers` that have the same.
Formula shared_by(const Dim& sharers, const Formula& x) {
  return [=](Index i) {
    i[1] = floor_div(i[1], sharers);
    return x(i);
  };
}

Expr zero(const Index& /*i*/) { return 0; }

// The recurrent form, which takes one token at a time.
class RecurrentForm {
 public:
  RecurrentForm(Call& op, const Recurrence& r, const Sizes& sizes) : op_(op), r_(r), sizes_(sizes) {}

  // Decoding needs no loop, and so no copy of the state. The output does not wait for the new state to be stored.
  Recurred lower_one_token(const Expr& scale) const {
    const Formula memory = after(0, r_.past);
    NodeBuilder read(op_);
    const auto [position, sum] = recall_by_query(read, 0, memory);
    return {read.store(r_.query.type, sizes_.of_output(), position, scale * sum),
            op_.map(kFloat32, sizes_.of_memory(), memory)};
  }

  Recurred lower(const Expr& scale) const {
    const Shape shape = sizes_.of_memory();
    Recurred result{.output = op_.state(r_.query.type, sizes_.of_output(), zero),
                    .memory = op_.state(kFloat32, shape, r_.past)};
    if (r_.history > 0) result.history = op_.state(kFloat32, join({r_.history}, shape), zero);
    op_.repeat(sizes_.tokens, [&](const Dim& t) {
      const Formula next = after(t, result.memory);
      NodeBuilder write(op_);
      const Index i = write.keep(shape);
      result.memory = write.update(result.memory, i, next(i));
      if (r_.history > 0) {
        NodeBuilder keep(op_);
        const Index at = keep.keep(shape);
        const Dim slot = t - sizes_.tokens + r_.history;
        keep.only_if(!below(slot, 0));
        result.history = keep.update(result.history, join({slot}, at), result.memory(at));
      }
      NodeBuilder read(op_);
      const auto [position, sum] = recall_by_query(read, t, result.memory);
      result.output = read.update(result.output, position, scale * sum);
    });
    return result;
  }

 private:
  // The state after token `t`, from the one before it.
  Formula after(const Dim& t, const Formula& memory) const {
    const auto key = [=, this](const Index& i) {
      return shared_by(sizes_.states_of_key, r_.key)({i[0], i[1], t, i[2]});
    };
    const auto decayed = [=, this](const Index& i) {
      return r_.log_decay ? memory(i) * exp(r_.log_decay({i[0], i[1], t, i[2]})) : memory(i);
    };
    Formula written = [=, this](const Index& i) { return r_.value({i[0], i[1], t, i[2]}); };
    if (r_.beta) {
      NodeBuilder recall(op_);
      const Index i = recall.loop_over(sizes_.of_memory(), {2});
      const Index at{i[0], i[1], i[3]};
      const Expr news = written(at) - recall.sum(decayed(i) * key(i));
      written = recall.store(kFloat32, at, r_.beta({i[0], i[1], t}) * news);
    }
    return [=](const Index& i) { return decayed(i) + key(i) * written({i[0], i[1], i[3]}); };
  }

  // Makes `node` the product of a token's query and a state. Returns where in the output it goes, and the sum.
  std::pair<Index, Expr> recall_by_query(NodeBuilder& node, const Dim& t, const Formula& memory) const {
    const Index i = node.loop_over({sizes_.batch, sizes_.outputs, sizes_.key_size, sizes_.value_size}, {2});
    const Expr query = shared_by(sizes_.outputs_of_query, r_.query)({i[0], i[1], t, i[2]});
    return {{i[0], i[1], t, i[3]}, node.sum(query * shared_by(sizes_.outputs_of_state, memory)(i))};
  }

  Call& op_;
  const Recurrence& r_;
  const Sizes& sizes_;
};

// The chunkwise parallel form, in which the loop takes a chunk of tokens at a time, by matrix products.
// Yang et al., "Parallelizing Linear Transformers with the Delta Rule over Sequence Length", arXiv:2406.06484.
//
// Let a chunk have the queries Q, keys K and values V as rows, and begin with the state S. Let d be each token's decay
// since the chunk began, e its decay until the chunk ends, and D[t, s] the decay from token s to token t. Then
//
//   U      = (I + beta D * K K')^-1 beta (V - d K S)    what the tokens write; without the delta rule, V
//   output = d Q S + (D * Q K') U
//   next S = d[last] S + (e K)' U
//
// where * is elementwise and keeps the lower triangle, in U without the diagonal. The inverse and D * Q K' do not
// depend on S, so they are computed for all chunks before the loop.
class ChunkwiseForm {
 public:
  static constexpr int64_t kChunk = 64;
  static constexpr int64_t kLeastTokens = 12;  // Below this, chunks save hardly a dispatch.

  ChunkwiseForm(Call& op, const Recurrence& r, const Sizes& sizes)
      : op_(op),
        r_(r),
        sizes_(sizes),
        chunks_(ceil_div(sizes.tokens, kChunk)),
        key_(in_chunks(shared_by(sizes.states_of_key, r.key))) {
    if (!r.log_decay) return;
    // Each span has its own sum. The difference of two running sums would lose its digits after a strong decay.
    const Formula log_decay = in_chunks([&](const Index& i) { return r.log_decay(join(i, {0})); });
    const Shape rows = of_chunks(sizes.states, {kChunk});
    log_since_start_ = prefix_scan(op, Op::kAdd, kFloat32, rows, 3, log_decay);
    log_between_ = prefix_scan(op, Op::kAdd, kFloat32, join(rows, {kChunk}), 3,
                               [&](const Index& i) { return branch(below(i[4], i[3]), log_decay(slice(i, 0, 4)), 0); });
  }

  Recurred lower(const Expr& scale) const {
    const auto of_output = [&](const Formula& x) { return shared_by(sizes_.outputs_of_state, x); };
    const Formula query = in_chunks(shared_by(sizes_.outputs_of_query, r_.query));
    const Value scores = multiply(
        sizes_.outputs, {kChunk, kChunk, sizes_.key_size}, query, transposed(of_output(key_)),
        [&](const Index& i, const Expr& sum) { return where(below(i[3], i[4]), 0, of_output(between())(i) * sum); });
    const std::optional<Solved> solved = r_.beta ? std::optional(solve()) : std::nullopt;

    Value output = op_.state(r_.query.type, of_chunks(sizes_.outputs, {kChunk, sizes_.value_size}), zero);
    // Chunks write their states to two slots in turn, since the output is still reading the one before.
    Value slots = op_.state(kFloat32, {sizes_.batch, sizes_.states, 2, sizes_.key_size, sizes_.value_size},
                            [&](const Index& i) { return r_.past({i[0], i[1], i[3], i[4]}); });
    const auto slot_of = [](const Index& i, const Dim& chunk) { return Index{i[0], i[1], mod(chunk, 2), i[3], i[4]}; };
    op_.repeat(chunks_, [&](const Dim& chunk) {
      const Formula state = [=](const Index& i) { return slots(slot_of(i, chunk)); };
      Formula written = in_chunks(r_.value);
      if (solved) {
        written = times_state(sizes_.states, chunk, solved->keys, state,
                              [&](const Index& i, const Expr& sum) { return solved->values(i) - sum; });
      }
      const Formula recalled = times_state(sizes_.outputs, chunk, query, of_output(state), sum_alone);

      NodeBuilder read(op_);
      const Index i = keep_in_chunk(read, sizes_.outputs, chunk, kChunk);
      const Expr recent = product(read, i, kChunk, scores, of_output(written));
      output = read.update(output, i, scale * (of_output(since_start())(i) * recalled(i) + recent));

      NodeBuilder write(op_);
      const Index j = keep_in_chunk(write, sizes_.states, chunk, sizes_.key_size);
      const auto last_row = [&](const Dim& column) { return Index{j[0], j[1], chunk, kChunk - 1, column}; };
      const Formula key_at_end = [&](const Index& at) { return between()(last_row(at[3])) * key_(at); };
      const Expr added = product(write, j, kChunk, transposed(key_at_end), written);
      slots = write.update(slots, slot_of(j, chunk + 1), since_start()(last_row(0)) * state(j) + added);
    });

    const auto of_token = [&](const Index& i) {
      return output({i[0], i[1], floor_div(i[2], kChunk), mod(i[2], kChunk), i[3]});
    };
    const auto last_state = [&](const Index& i) { return slots({i[0], i[1], mod(chunks_, 2), i[2], i[3]}); };
    return {op_.map(r_.query.type, sizes_.of_output(), of_token), op_.map(kFloat32, sizes_.of_memory(), last_state)};
  }

 private:
  // Below, an index is [batch, head, chunk, row, column].
  using Epilogue = std::function<Expr(const Index&, const Expr& sum)>;
  struct Extents {
    Dim rows, columns, depth;
  };

  Shape of_chunks(const Dim& heads, const Shape& each) const { return join({sizes_.batch, heads, chunks_}, each); }

  // From a formula over [batch, head, token, ...]. The last chunk is padded with tokens that change nothing.
  Formula in_chunks(const Formula& x) const {
    return [x, tokens = sizes_.tokens](const Index& i) {
      const Dim token = i[2] * kChunk + i[3];
      return branch(below(token, tokens), x(join({i[0], i[1], token}, slice(i, 4))), 0);
    };
  }

  static Formula transposed(const Formula& x) {
    return [=](const Index& i) { return x({i[0], i[1], i[2], i[4], i[3]}); };
  }

  // The decays d and D. The first depends only on the row.
  Formula since_start() const {
    return [this](const Index& i) { return log_since_start_ ? exp(log_since_start_(slice(i, 0, 4))) : Expr(1.0F); };
  }
  Formula between() const {
    return [this](const Index& i) { return log_between_ ? exp(log_between_(i)) : Expr(1.0F); };
  }

  // The product of two matrices of the chunk at `i`, whose last two coordinates are kept loops of `node`.
  static Expr product(NodeBuilder& node, const Index& i, const Dim& depth, const Formula& a, const Formula& b) {
    const Dim k = node.reduce(depth);
    return node.contract(a({i[0], i[1], i[2], i[3], k}), b({i[0], i[1], i[2], k, i[4]}), kFloat32);
  }

  static Expr sum_alone(const Index& /*i*/, const Expr& sum) { return sum; }

  // For all chunks at once.
  Value multiply(const Dim& heads, const Extents& extents, const Formula& a, const Formula& b,
                 const Epilogue& epilogue = sum_alone) const {
    NodeBuilder node(op_);
    const Index i = node.keep(of_chunks(heads, {extents.rows, extents.columns}));
    return node.store(kFloat32, i, epilogue(i, product(node, i, extents.depth, a, b)));
  }

  // Adds the loops over one chunk's matrices, whose columns are the channels of a value.
  Index keep_in_chunk(NodeBuilder& node, const Dim& heads, const Dim& chunk, const Dim& rows) const {
    const Index i = node.keep({sizes_.batch, heads, rows, sizes_.value_size});
    return {i[0], i[1], chunk, i[2], i[3]};
  }

  // For one chunk.
  Formula times_state(const Dim& heads, const Dim& chunk, const Formula& rows, const Formula& state,
                      const Epilogue& epilogue) const {
    const auto without_chunk = [](const Index& i) { return Index{i[0], i[1], i[3], i[4]}; };
    NodeBuilder node(op_);
    const Index i = keep_in_chunk(node, heads, chunk, kChunk);
    const Value result =
        node.store(kFloat32, without_chunk(i), epilogue(i, product(node, i, sizes_.key_size, rows, state)));
    return [=](const Index& at) { return result(without_chunk(at)); };
  }

  // U = values - keys S.
  struct Solved {
    Value keys, values;
  };

  Solved solve() const {
    const Formula beta = [given = in_chunks(r_.beta)](const Index& i) { return given(slice(i, 0, 4)); };
    const Value overlaps = multiply(sizes_.states, {kChunk, kChunk, sizes_.key_size}, key_, transposed(key_),
                                    [&](const Index& i, const Expr& sum) { return beta(i) * between()(i) * sum; });
    const Value inverse = unit_lower_inverse(op_, overlaps);
    const Formula value = in_chunks(r_.value);
    return {multiply(sizes_.states, {kChunk, sizes_.key_size, kChunk}, inverse,
                     [&](const Index& i) { return beta(i) * since_start()(i) * key_(i); }),
            multiply(sizes_.states, {kChunk, sizes_.value_size, kChunk}, inverse,
                     [&](const Index& i) { return beta(i) * value(i); })};
  }

  Call& op_;
  const Recurrence& r_;
  const Sizes& sizes_;
  Dim chunks_;
  Formula key_;
  Formula log_since_start_, log_between_;  // Null without a gate.
};

}  // namespace

Recurred recur(Call& op, const Recurrence& r) {
  const Sizes sizes(op, r);
  const float given_scale = op.real("scale", 0);
  const Expr scale = given_scale != 0 ? given_scale : 1 / sqrt(size_as(sizes.key_size, kFloat32));
  if (r.history == 0 && op.equals(sizes.tokens, 1)) return RecurrentForm(op, r, sizes).lower_one_token(scale);
  // With a decay for each channel, D would be as many times as large as a key has channels.
  if (r.history == 0 && r.decays_by_head && op.at_most(ChunkwiseForm::kLeastTokens, sizes.tokens))
    return ChunkwiseForm(op, r, sizes).lower(scale);
  return RecurrentForm(op, r, sizes).lower(scale);
}

}  // namespace pumice::ops
